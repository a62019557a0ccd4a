#pragma once

#include <string>

#include "lib/model/node_facts.h"

namespace whichrank::host {

class Tree;

// From sysfs, procfs and the kernel log under `root`. ACS words need CAP_SYS_ADMIN, and the log needs /dev/kmsg.
NodeFacts read_node_facts(const std::string& root);
NodeFacts read_node_facts(const Tree& tree);

// The parts of it.
void read_pci(const Tree& tree, NodeFacts& facts);
void read_amd_gpus(const Tree& tree, NodeFacts& facts);
void read_rdma_ports(const Tree& tree, NodeFacts& facts);
void read_modules(const Tree& tree, NodeFacts& facts);
void read_kernel_log(const Tree& tree, NodeFacts& facts);

PciLink read_pci_link(const Tree& tree, const std::string& address);
bool is_pci_address(std::string_view text);

}  // namespace whichrank::host
