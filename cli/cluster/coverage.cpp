#include "cli/cluster/coverage.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "cli/cluster/objects.h"
#include "lib/base/text.h"
#include "lib/jobs/container.h"
#include "lib/jobs/watching.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestGap = 400;
constexpr std::size_t kMostGaps = 5;

bool carries_label(const Json& pod, const char* label) {
  return json_object(pod, {"metadata", "labels"}).contains(label);
}

std::string annotation_as_line(const Json& pod, const char* key) {
  return shorten(printable(join(split(json_string(pod, {"metadata", "annotations", key}), '\n'), " ")), kLongestGap);
}

// The agent reads the containers' output, and none of the pod's volumes.
bool writes_evidence_to_files(const Json& pod) {
  const Json& annotations = json_object(pod, {"metadata", "annotations"});
  if (annotations.contains(names::kLogsAnnotation) || annotations.contains(names::kDumpsAnnotation)) return true;
  const Json& containers = json_array(pod, {"spec", "containers"});
  const auto names_file = [](const Json& container) {
    return !jobs::variable_of(container, "NCCL_DEBUG_FILE").is_null() ||
           !jobs::variable_of(container, "TORCH_FR_DUMP_TEMP_FILE").is_null();
  };
  return carries_label(pod, "ray.io/node-type") || std::any_of(containers.begin(), containers.end(), names_file);
}

bool has_opted_out(const Json& pod) {
  return json_string(pod, {"metadata", "labels", names::kInjectLabel}) == "disabled";
}

// Why nothing is heard of the pod; or "".
std::string why_unheard(const Json& pod) {
  const bool has_sidecar = jobs::has_sidecar(pod);
  if (carries_label(pod, names::kUnreportedLabel)) {
    return has_sidecar ? "Its sidecar does not report its output, as when a network policy is in the way."
                       : "It has no sidecar, and its node's agent does not report on it.";
  }
  if (!has_sidecar && has_opted_out(pod)) return "It has opted out, and is not watched.";
  if (has_sidecar || carries_label(pod, names::kWatchedByLabel)) return "";
  if (carries_label(pod, names::kInjectedLabel) || carries_label(pod, names::kLeftOutLabel))
    return "It has no sidecar, and its node's agent has not reported on it yet.";
  return "It is not watched: its namespace has not opted in, or its node's agent has not reported on it yet.";
}

// The pods that have each gap, in the order of the first of each.
class Gaps {
 public:
  void add(const Json& pod, const std::string& gap) {
    if (gap.empty()) return;
    auto known = std::ranges::find(gaps_, gap, &Gap::text);
    if (known == gaps_.end()) known = gaps_.insert(known, {gap, printable(name_of(pod))});
    ++known->pods;
  }

  std::vector<std::string> sentences() const {
    std::vector<std::string> all;
    for (const Gap& gap : gaps_) {
      const std::string others = gap.pods > 1 ? fmt::format(" and {} more", gap.pods - 1) : "";
      if (all.size() < kMostGaps) all.push_back(fmt::format("Pod {}{}: {}", gap.first_pod, others, gap.text));
    }
    return all;
  }

 private:
  struct Gap {
    std::string text;
    std::string first_pod;
    int pods = 0;
  };
  std::vector<Gap> gaps_;
};

}  // namespace

std::string_view to_string(Coverage::Level level) {
  constexpr auto kLevels = std::to_array<std::string_view>({"not-running", "none", "partial", "full"});
  return kLevels.at(static_cast<std::size_t>(level));
}

Coverage coverage_of(std::span<const Json* const> pods) {
  Coverage coverage;
  Gaps gaps;
  for (const Json* pod : pods) {
    if (json_string(*pod, {"status", "phase"}) != "Running") continue;
    coverage.level = Coverage::Level::none;
    // A pod that has no GPU and launches none has no ranks to watch.
    if (!jobs::is_job_pod(*pod) && !jobs::has_sidecar(*pod) && !has_opted_out(*pod)) continue;
    if (const std::string why = why_unheard(*pod); !why.empty()) {
      gaps.add(*pod, why);
      continue;
    }
    const bool has_sidecar = jobs::has_sidecar(*pod);
    ++(has_sidecar ? coverage.by_sidecar : coverage.by_agent);
    gaps.add(*pod, annotation_as_line(*pod, names::kUnwatchedLabel));
    if (!has_sidecar && writes_evidence_to_files(*pod))
      gaps.add(*pod, "Its log files and dumps are not read, because it has no sidecar.");
  }
  coverage.unseen = gaps.sentences();
  if (coverage.by_sidecar + coverage.by_agent > 0)
    coverage.level = coverage.unseen.empty() ? Coverage::Level::full : Coverage::Level::partial;
  return coverage;
}

Coverage coverage_of(const std::vector<Json>& pods) {
  std::vector<const Json*> pointers;
  pointers.reserve(pods.size());
  for (const Json& pod : pods) pointers.push_back(&pod);
  return coverage_of(pointers);
}

}  // namespace whichrank::cli
