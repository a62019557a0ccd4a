#pragma once

#include <map>
#include <string>

#include "lib/jobs/partial_injection.h"
#include "lib/jobs/resources.h"

// The steps of one pod's injection, and what they pass to each other.

namespace whichrank::jobs {

inline constexpr const char* kEvidenceVolume = "whichrank-evidence";
inline constexpr const char* kTokenVolume = "whichrank-token";
inline constexpr const char* kRayFolder = "/tmp/ray";

struct InjectionPlan {
  struct Additions {
    Json variables = Json::array();
    Json mounts = Json::array();
  };

  const Json& pod;
  const Json& main;  // the container with the most GPUs
  const bool uses_gpus;
  const InjectionSettings& settings;
  const NamespaceLimits& limits;
  const Omission omission;
  const std::string why_omitted;

  Json labels;
  Json annotations;
  std::string notes;
  SharedFiles files;
  std::map<const Json*, Additions> additions;  // by the job's container
  Json ray_mount;
  std::string no_plugin;  // why it has none
  bool has_dumps = false;
  bool has_pipes = false;
  bool has_plugin = false;

  std::string annotation(const char* key) const { return json_string(pod, {"metadata", "annotations", key}); }
  bool runs_job(const Json& container) const { return &container == &main || gpus_of(container) > 0; }
  bool watches_ranks() const { return settings.detect_stalls && uses_gpus; }
};

// Whether the pod holds one of the pull secrets that our images need.
bool may_pull(const Json& pod, const InjectionSettings& settings);

// What the job's own containers get, once `files` is chosen.
void plan_evidence_settings(InjectionPlan& plan);
void plan_ray_logs(InjectionPlan& plan);
void plan_nccl_plugin(InjectionPlan& plan);

// Our two containers, once the steps above are done. Both may add to the notes.
Json preflight_container(InjectionPlan& plan, Json resources);
Json sidecar_container(InjectionPlan& plan, Json resources);

}  // namespace whichrank::jobs
