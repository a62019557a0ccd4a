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

// "NVRM: Xid (PCI:0000:3b:00): 79, pid=7, name=python, text". A name may hold a comma, so all after it goes too,
// but for a last part that gives a recovery action or an NVLink error's severity: no name is that long.
std::string without_process(const std::string& xid) {
  const std::size_t process = xid.find(" pid=");
  if (process == std::string::npos) return xid;
  const std::string last_part = xid.substr(xid.rfind(',') + 1);
  const auto has = [&](const char* words) { return last_part.find(words) != std::string::npos; };
  const bool is_needed = has("GPU recovery action changed") || (has("atal ") && has(" XC") && has(" Link "));
  return xid.substr(0, process) + (is_needed && !has("name=") ? last_part : "");
}

}  // namespace

bool is_owner(const FaultOwners& owners, const Pod& pod) {
  const auto found = owners.find(pod.uid);
  return found != owners.end() && pod.gpus >= found->second;
}

bool is_about(const Finding& finding, const Pod& pod) {
  if (finding.id != "gpu-health") return true;
  const auto gpus = static_cast<int>(json_int(finding.details, {kOwnersDetail, pod.uid}, -1));
  return gpus >= 0 && is_owner({{pod.uid, gpus}}, pod);
}

bool is_gpu_line(const std::string& text) { return text.starts_with("NVRM: ") || text.starts_with("nvidia-nvswitch"); }

KernelLineFilter::KernelLineFilter(const std::string& pod_uid) : pod_uid_(pod_uid), systemd_uid_(pod_uid) {
  std::replace(systemd_uid_.begin(), systemd_uid_.end(), '-', '_');
}

std::optional<std::string> KernelLineFilter::visible_part(const std::string& text) {
  if (is_gpu_line(text)) return without_process(text);
  if (const std::size_t cgroup = text.find(",task_memcg="); cgroup != std::string::npos) {
    const bool is_own = !pod_uid_.empty() && (text.find("pod" + pod_uid_, cgroup) != std::string::npos ||
                                              text.find("pod" + systemd_uid_, cgroup) != std::string::npos);
    // The line itself may name the cgroup that ran short, which can be another pod's.
    own_victim_ = is_own ? digits_after(text, ",pid=") : "";
    return std::nullopt;
  }
  if (!own_victim_.empty() && digits_after(text, "Killed process ") == own_victim_) return text;
  return std::nullopt;
}

}  // namespace whichrank::jobs
