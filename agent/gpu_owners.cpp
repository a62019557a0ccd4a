#include "agent/gpu_owners.h"

#include <algorithm>
#include <ranges>

#include "lib/base/text.h"
#include "lib/checks/gpus.h"
#include "lib/checks/xid.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/ranks/processes.h"

namespace whichrank::agent {
namespace {

constexpr Seconds kTenantMemory = 15min;  // longer than an Xid fails gpu-health
constexpr int kGpusThatUseASwitch = 2;

}  // namespace

std::vector<GpuUser> find_gpu_users(const std::map<std::string, std::string>& gpu_of_file) {
  std::vector<GpuUser> users;
  if (gpu_of_file.empty()) return users;
  for (const auto& [uid, pids] : host::processes_by_pod()) {
    for (const int pid : pids) {
      std::set<std::string> gpus;
      for (const std::string& file : host::open_files_of(pid)) {
        if (const auto gpu = gpu_of_file.find(file); gpu != gpu_of_file.end()) gpus.insert(gpu->second);
      }
      if (!gpus.empty()) users.push_back({pid, uid, std::move(gpus), host::is_privileged(pid)});
    }
  }
  return users;
}

void GpuOwners::observe(const std::vector<GpuUser>& users, SteadyTime now) {
  observed_at_ = now;
  for (const GpuUser& user : users) {
    Tenant& tenant = tenants_[user.pod_uid];
    tenant.gpus.insert(user.gpus.begin(), user.gpus.end());
    tenant.is_privileged |= user.is_privileged;
    tenant.seen_at = now;
    tenant.processes[user.pid] = now;
  }
}

// CUDA opens every GPU that it can see. So a pod that has them all open may use just one, unless the runtime confines
// it and no other such pod was given any.
bool GpuOwners::may_see_others_gpus(const Tenant& tenant, SteadyTime since) const {
  if (tenant.gpus.size() < std::max<std::size_t>(gpus_on_node_, 2)) return false;
  return tenant.is_privileged || std::ranges::any_of(std::views::values(tenants_), [&](const Tenant& other) {
           return &other != &tenant && !other.is_privileged && other.seen_at >= since;
         });
}

jobs::FaultOwners GpuOwners::users_of(const std::set<std::string>& gpus, SteadyTime since) const {
  jobs::FaultOwners owners;
  for (const auto& [uid, tenant] : tenants_) {
    const auto open = static_cast<int>(tenant.gpus.size());
    const bool is_user = gpus.empty() ? open >= kGpusThatUseASwitch : std::ranges::includes(tenant.gpus, gpus);
    if (!is_user || tenant.seen_at < since) continue;
    const int proof = gpus.empty() ? kGpusThatUseASwitch : open;
    owners[uid] = may_see_others_gpus(tenant, since) ? proof : 0;
  }
  return owners;
}

jobs::FaultOwners GpuOwners::of_line(const std::string& text) const {
  jobs::FaultOwners owners;
  if (!jobs::is_gpu_line(text)) return owners;
  if (const auto xid = checks::hardware_xid(text); xid && !xid->is_contained)
    owners = users_of(xid->nvswitch ? std::set<std::string>() : std::set{xid->address}, new_lines_since_);
  if (const auto process = checks::process_of_xid(text)) {
    for (const auto& [uid, tenant] : tenants_) {
      if (tenant.processes.contains(process->pid) && tenant.gpus.contains(process->address)) owners[uid] = 0;
    }
  }
  return owners;
}

std::vector<jobs::FaultOwners> GpuOwners::of_kernel_log(const NodeFacts& node) {
  gpus_on_node_ = checks::node_gpu_devices(node).size();
  std::vector<jobs::FaultOwners> owners;
  if (!node.kernel_log_read) return std::vector<jobs::FaultOwners>(node.kernel_log.size());
  decltype(settled_) still_in_log;
  for (const KernelLine& line : node.kernel_log) {
    const std::pair key{line.seconds_since_boot, line.text};
    owners.push_back(settled_.contains(key) ? settled_.at(key) : of_line(line.text));
    still_in_log[key] = owners.back();
  }
  settled_ = std::move(still_in_log);

  new_lines_since_ = observed_at_;
  std::erase_if(tenants_, [&](const auto& tenant) { return observed_at_ - tenant.second.seen_at > kTenantMemory; });
  for (Tenant& tenant : std::views::values(tenants_))
    std::erase_if(tenant.processes, [&](const auto& process) { return process.second < new_lines_since_; });
  return owners;
}

jobs::FaultOwners GpuOwners::of_finding(const Finding& finding, const NodeFacts& node) const {
  // A GPU that has left the bus is in no list of devices, so the addresses are taken from the words.
  std::set<std::string> gpus;
  for (const std::string& word : split(finding.summary, ' ')) {
    const PciDevice* device = node.find_pci(word);
    if (host::is_pci_address(word) && (device == nullptr || device->is_gpu())) gpus.insert(word);
  }
  return users_of(gpus, SteadyTime::min());
}

}  // namespace whichrank::agent
