#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/jobs/kernel_lines.h"
#include "lib/model/node_facts.h"

namespace whichrank::agent {

// A process of a pod that has GPUs open.
struct GpuUser {
  int pid = 0;
  std::string pod_uid;
  std::set<std::string> gpus;  // PCI addresses
  bool is_privileged = false;
};

// `gpu_of_file` gives the PCI address for each device file, such as /dev/nvidia3.
std::vector<GpuUser> find_gpu_users(const std::map<std::string, std::string>& gpu_of_file);

// Decides which pods a GPU's fault concerns. An Xid that a program causes, or that is contained, is of the pod whose
// process it names. Any other is also of each pod that has the GPU open. A process has often ended by the time its Xid
// is read, so the users are observed beforehand. For one thread.
class GpuOwners {
 public:
  void observe(const std::vector<GpuUser>& users, SteadyTime now);

  // For each line of the node's kernel log. A line's owners are settled by the first call that sees it.
  std::vector<jobs::FaultOwners> of_kernel_log(const NodeFacts& node);

  // The pods that have lately used all of the GPUs that a gpu-health finding names.
  jobs::FaultOwners of_finding(const Finding& finding, const NodeFacts& node) const;

 private:
  struct Tenant {
    std::set<std::string> gpus;
    bool is_privileged = false;
    SteadyTime seen_at;
    std::map<int, SteadyTime> processes;  // when each was last seen
  };

  jobs::FaultOwners of_line(const std::string& text) const;
  // With no `gpus`, the pods that use an NVSwitch.
  jobs::FaultOwners users_of(const std::set<std::string>& gpus, SteadyTime since) const;
  bool may_see_others_gpus(const Tenant& tenant, SteadyTime since) const;

  std::map<std::string, Tenant> tenants_;  // by UID
  std::map<std::pair<double, std::string>, jobs::FaultOwners> settled_;
  std::size_t gpus_on_node_ = 0;
  SteadyTime observed_at_;
  SteadyTime new_lines_since_;  // the last observation before the log was last read
};

}  // namespace whichrank::agent
