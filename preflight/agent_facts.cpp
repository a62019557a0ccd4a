#include "preflight/agent_facts.h"

namespace whichrank::preflight {

void add_agent_facts(NodeFacts& own, const NodeFacts& agent) {
  if (!own.boot_id.empty() && !agent.boot_id.empty() && own.boot_id != agent.boot_id) return;
  if (own.pci.empty() && agent.pci_read) {
    own.pci = agent.pci;
    own.pci_read = true;
  }
  for (PciDevice& device : own.pci) {
    const PciDevice* full = agent.find_pci(device.address);
    if (full == nullptr || device.config_read) continue;
    device.config_read = full->config_read;
    device.acs_control = full->acs_control;
    device.ats_enabled = full->ats_enabled;
  }
  if (agent.modules_read) {
    own.modules_read = true;
    own.modules = agent.modules;
  }
  if (own.dkms.empty()) own.dkms = agent.dkms;
  if (!own.kernel_log_read && agent.kernel_log_read) {
    own.kernel_log_read = true;
    own.kernel_log = agent.kernel_log;
    own.uptime = agent.uptime;
  }
}

}  // namespace whichrank::preflight
