#pragma once

#include <optional>
#include <string>
#include <vector>

namespace whichrank::jobs {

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

}  // namespace whichrank::jobs
