#pragma once

#include <string>
#include <vector>

#include "lib/model/node_facts.h"
#include "lib/model/pod_facts.h"

// Which devices a job would use, by the rules of NCCL and UCX.

namespace whichrank::checks {

// The syntax of NCCL_IB_HCA and NCCL_SOCKET_IFNAME: an optional ^, an optional =, then NAME[:PORT],...
struct NameFilter {
  struct Entry {
    std::string name;
    int port = -1;
  };

  explicit NameFilter(std::string_view text);
  bool matches(const Entry& entry, std::string_view name, int port) const;
  bool selects(std::string_view name, int port = -1) const;

  bool exclude = false;
  bool exact = false;
  std::vector<Entry> entries;
};

struct SelectedPort {
  const RdmaPort* port = nullptr;
  bool can_open = false;
  std::string required_by;  // why the job depends on this very port, if it does
  bool given = false;       // a device plugin gave the pod this device, and not all others of its driver
};

struct PortSelection {
  std::vector<SelectedPort> ports;
  std::vector<std::string> missing;  // devices that the job names and that are not here
};

// Points into `node`.
PortSelection select_ports(const NodeFacts& node, const PodFacts& pod);

// The selected ports that are active and can be opened.
std::vector<const RdmaPort*> usable_ports(const NodeFacts& node, const PodFacts& pod);

// The setting that keeps NCCL off RDMA, or "" if none does.
std::string rdma_disabled_by(const PodFacts& pod);

// Whether NCCL_NET is `name`, in any case.
bool selects_network(const PodFacts& pod, const std::string& name);

// The variable that fixes the GID index, or "" if the library searches for one.
std::string gid_index_variable(const PodFacts& pod);

// The entry that the job would use on a RoCE port; null if there is none at the index in force.
const Gid* gid_in_force(const RdmaPort& port, const PodFacts& pod);

bool is_link_local(const Gid& gid);

// False if the entry is known to belong to another network namespace.
bool is_ours(const Gid& gid, const PodFacts& pod);

// The bridges whose ACS decides traffic between two devices: none unless they share a switch.
std::vector<std::string> bridges_between(const PciDevice& a, const PciDevice& b);

}  // namespace whichrank::checks
