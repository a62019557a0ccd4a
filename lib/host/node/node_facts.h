#pragma once

#include <string>

#include "lib/model/node_facts.h"

namespace whichrank::host {

class HostFs;

// From sysfs, procfs and the kernel log under `root`. ACS words need CAP_SYS_ADMIN, and the log needs /dev/kmsg.
NodeFacts read_node_facts(const std::string& root);
NodeFacts read_node_facts(const HostFs& tree);

// The parts of it.
void read_pci(const HostFs& tree, NodeFacts& facts);
void read_amd_gpus(const HostFs& tree, NodeFacts& facts);
void read_rdma_ports(const HostFs& tree, NodeFacts& facts);
void read_modules(const HostFs& tree, NodeFacts& facts);
void read_kernel_log(const HostFs& tree, NodeFacts& facts);

PciLink read_pci_link(const HostFs& tree, const std::string& address);
std::vector<std::string> bridges_above(const HostFs& tree, const std::string& address);
bool is_pci_address(std::string_view text);

}  // namespace whichrank::host
