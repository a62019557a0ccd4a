#include "lib/jobs/kernel_lines.h"

#include <algorithm>

namespace whichrank::jobs {
namespace {

std::string digits_after(const std::string& text, const std::string& marker) {
  const std::size_t at = text.find(marker);
  if (at == std::string::npos) return "";
  const std::size_t start = at + marker.size();
  return text.substr(start, text.find_first_not_of("0123456789", start) - start);
}

// "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=python, text". A name may hold a comma, so all after it goes too.
std::string without_process(const std::string& xid) { return xid.substr(0, xid.find(" pid=")); }

}  // namespace

std::vector<KernelLine> kernel_lines_for(const std::string& pod_uid, const std::vector<KernelLine>& lines) {
  std::string systemd_uid = pod_uid;
  std::replace(systemd_uid.begin(), systemd_uid.end(), '-', '_');
  std::vector<KernelLine> visible;
  std::string own_victim;
  for (const KernelLine& line : lines) {
    const std::string& text = line.text;
    if (text.starts_with("NVRM: Xid")) {
      visible.push_back({line.seconds_since_boot, without_process(text)});
    } else if (const std::size_t cgroup = text.find(",task_memcg="); cgroup != std::string::npos) {
      const bool is_own = !pod_uid.empty() && (text.find("pod" + pod_uid, cgroup) != std::string::npos ||
                                               text.find("pod" + systemd_uid, cgroup) != std::string::npos);
      // The line itself may name the cgroup that ran short, which can be another pod's.
      own_victim = is_own ? digits_after(text, ",pid=") : "";
    } else if (!own_victim.empty() && digits_after(text, "Killed process ") == own_victim) {
      visible.push_back(line);
    }
  }
  return visible;
}

}  // namespace whichrank::jobs
