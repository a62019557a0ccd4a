#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/jobs/pod.h"

namespace whichrank::jobs {

// The pods that a GPU's fault concerns, by UID, as agent/gpu_owners.h finds them. A pod that can see GPUs which it was
// not given counts only if it requested at least so many; for the others the number is 0.
using FaultOwners = std::map<std::string, int>;

// The key of a FaultOwners in the details of an agent's finding.
inline constexpr const char* kOwnersDetail = "owners";

bool is_owner(const FaultOwners& owners, const Pod& pod);

// Whether an agent's finding may enter this pod's verdict. One about GPUs may only if they are the pod's.
bool is_about(const Finding& finding, const Pod& pod);

// Whether NVIDIA's driver wrote it.
bool is_gpu_line(const std::string& text);

// Takes a kernel log's lines in order, and gives what one pod may see of each.
class KernelLineFilter {
 public:
  explicit KernelLineFilter(const std::string& pod_uid);
  std::optional<std::string> visible_part(const std::string& text);

 private:
  std::string pod_uid_;
  std::string systemd_uid_;
  std::string own_victim_;  // the pid that the out-of-memory killer chose in this pod
};

// The lines that a pod may see: kills in its own cgroup, and Xids without the process that they name.
template <typename Line>
std::vector<Line> kernel_lines_for(const std::string& pod_uid, const std::vector<Line>& lines) {
  KernelLineFilter filter(pod_uid);
  std::vector<Line> visible;
  for (const Line& line : lines) {
    if (const auto text = filter.visible_part(line.text)) visible.emplace_back(line).text = *text;
  }
  return visible;
}

// The lines that may enter a pod's verdict: those of the above that are not about another pod's GPU, or nobody's.
template <typename Line>
std::vector<Line> kernel_lines_of(const Pod& pod, const std::vector<Line>& lines) {
  std::vector<Line> own = kernel_lines_for(pod.uid, lines);
  std::erase_if(own, [&](const Line& line) { return is_gpu_line(line.text) && !is_owner(line.owners, pod); });
  return own;
}

}  // namespace whichrank::jobs
