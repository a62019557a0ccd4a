#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank::jobs {

// Where the evidence volume is mounted.
inline constexpr const char* kEvidenceFolder = "/var/run/whichrank";

// A folder of that volume, which the preflight makes so that the sidecar's user can write to the job's pipes.
inline constexpr const char* kPipeFolderName = "pipes";
inline constexpr const char* kPipeFolder = "/var/run/whichrank/pipes";
inline constexpr const char* kPipeSetting = "TORCH_NCCL_DEBUG_INFO_PIPE_FILE";

// Whose containers get NCCL_DEBUG, the flight recorder and its pipe. The recorder can hang a rank, and a variable in
// `env` overrides the image's, so by default only a pod that asks gets them.
enum class EvidencePolicy { no_pod, pods_that_ask, all_pods };

bool wants_evidence_settings(const Json& pod, EvidencePolicy policy);

// Globs for the dumps that PyTorch writes when no variable names their path. Only for folders on one of the pod's
// emptyDirs: the sidecar cannot see the container's own files, and another volume may hold other jobs' dumps.
std::vector<std::string> default_dump_globs(const Json& pod, const Json& container);

// The paths by which the job, the preflight and the sidecar pass files. Each is empty if there is no place for it.
struct SharedFiles {
  bool on_volume = false;  // in an emptyDir of ours, at kEvidenceFolder
  std::string report;
  std::string dump_stem;
  std::string pipe_stem;
};

// `kubectl drain` refuses a pod with an emptyDir. So only a pod that has one already gets ours, unless it or the
// administrator asks. Any other uses the /dev/shm that the containers of a pod have in common.
SharedFiles shared_files(const Json& pod, const Json& main, bool always_on_volume);

// Each inference engine has a rank 0, and PyTorch dies if two create the same pipe at once. Such a pod only goes
// without the pipe: a batch job may use these libraries too, so this says nothing of its Workload.
bool may_run_several_engines(const Json& pod, const Json& container);

struct EvidenceSettings {
  Json variables = Json::array();  // entries to add to the container's `env`
  bool sets_dumps = false;
  bool sets_pipes = false;
  bool held_back = false;  // something was left out because `envFrom` might set it
};

// The settings that make a failure explain itself, less any that the user has touched.
EvidenceSettings evidence_settings(const Json& pod, const Json& container, const SharedFiles& files, bool with_pipes);

}  // namespace whichrank::jobs
