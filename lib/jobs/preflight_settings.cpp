#include "lib/jobs/preflight_settings.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/base/text.h"
#include "lib/jobs/job.h"
#include "lib/jobs/kinds.h"
#include "lib/jobs/pod_marks.h"
#include "lib/jobs/resources.h"
#include "lib/model/rank_variables.h"

namespace whichrank::jobs {
namespace {

// A device under any other name shows to the preflight as one that the pod can open while it cannot open the rest.
bool is_rdma(const std::string& resource) {
  constexpr std::array kWords = {"rdma", "/roce", "infiniband", "/efa"};
  return is_device(resource) &&
         std::ranges::any_of(kWords, [&](const char* word) { return resource.find(word) != std::string::npos; });
}

// Other GPU resources count shares or memory, and one MIG instance or time slice is all that can be seen of several.
std::int64_t gpus_in(const Json& limits) {
  std::int64_t whole = 0;
  bool has_part = false;
  for (const auto& [resource, quantity] : limits.items()) {
    const std::int64_t count = std::llround(parse_quantity(quantity).value_or(0));
    if (resource == "nvidia.com/gpu" || resource == "amd.com/gpu") whole += count;
    has_part |= count > 0 && (resource.starts_with("nvidia.com/mig-") || resource == "nvidia.com/gpu.shared");
  }
  return has_part ? 1 : whole;
}

// A gang may have one pod. Where its size is not in the spec, the preflight goes by the peers that it sees.
std::optional<bool> spans_nodes(const Json& pod) {
  for (const char* name : kPodCountVariables) {
    if (const auto pods = parse_int(literal_setting(pod, name))) return *pods > 1;
  }
  const JobRef job = job_ref_of(pod);
  const Kind& kind = kind_of(job);
  if (job.workload.is_independent) return false;
  if (const auto pods = kind.size == nullptr ? std::nullopt : kind.size(PodMarks(pod))) return *pods > 1;
  return std::nullopt;
}

}  // namespace

Settings preflight_settings(const Json& pod, const Json& limits) {
  Settings settings;
  if (const std::int64_t gpus = gpus_in(limits); gpus > 0) settings[kGpusSetting] = std::to_string(gpus);
  for (const auto& [resource, quantity] : limits.items()) {
    if (is_rdma(resource) && parse_quantity(quantity) > 0) settings[kRdmaSetting] = "1";
  }
  if (const std::optional<bool> spans = spans_nodes(pod)) settings[kSpansNodesSetting] = *spans ? "1" : "0";
  return settings;
}

}  // namespace whichrank::jobs
