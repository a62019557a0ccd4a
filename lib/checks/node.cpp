#include "lib/checks/node.h"

#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/checks/rails.h"

namespace whichrank::checks {
namespace {

// A job that has every device of the node, and no settings.
Inputs whole_node(const NodeFacts& facts) {
  Inputs inputs{.node = facts, .pod = {.captured = true, .is_whole_node = true}};
  for (const PciDevice* gpu : node_gpu_devices(facts)) inputs.pod.gpus.push_back(gpu->address);
  for (const RdmaPort& port : facts.rdma_ports) inputs.pod.rdma_devices.push_back(port.device);
  return inputs;
}

Finding judge_ports(const Inputs& inputs) {
  Finding finding = judge(*find_check("rdma-ports"), inputs);
  const std::vector<RdmaPort>& ports = inputs.node.rdma_ports;
  // Which GID is in force, and which device a pod can open, depend on the pod.
  finding.rules_out.clear();
  std::erase(finding.confirms, "wrong-gid-index");
  if (ports.empty()) finding.summary = "This node has no RDMA device.";
  // Cards that were never cabled are no fault.
  const bool all_down = std::ranges::all_of(ports, [](const RdmaPort& port) { return port.down() || port.management; });
  const bool some_fell =
      std::ranges::any_of(ports, [](const RdmaPort& port) { return !port.management && was_set_up(port); });
  if (all_down && some_fell) {
    finding.status = Status::fail;
    finding.confirms = {"link-fault"};
  }

  // A port that is up now may have been down a minute ago, unless its counters say that it never was.
  const auto never_fell = [](const RdmaPort& port) {
    return port.active() && port.counters.contains("link_downed") &&
           std::ranges::none_of(port.counters, [](const auto& counter) {
             return counter.second > 0 &&
                    (counter.first.starts_with("link_") || counter.first.find("error") != std::string::npos);
           });
  };
  if (!ports.empty() && std::ranges::all_of(ports, never_fell)) finding.rules_out.emplace_back("link-fault");
  return finding;
}

}  // namespace

std::vector<Finding> judge_node(const NodeFacts& facts) {
  const Inputs inputs = whole_node(facts);
  Finding acs = judge(*find_check("acs"), inputs);
  if (acs.status == Status::fail) acs.status = Status::warn;

  Finding health = judge(*find_check("gpu-health"), inputs);
  if (health.status == Status::skip && !inputs.pod.gpus.empty()) {
    health.status = facts.kernel_log_read ? Status::pass : Status::unknown;
    health.summary =
        facts.kernel_log_read ? "The kernel log has no recent fatal Xid." : "The kernel log could not be read.";
    if (!facts.kernel_log_read) health.next = "On the node run `sudo dmesg | grep Xid`";
  }

  std::vector<Finding> findings = {judge(*find_check("driver"), inputs), judge_ports(inputs), acs, health,
                                   judge(*find_check("environment"), inputs)};
  for (Finding& finding : findings) {
    finding.blocks = finding.status == Status::fail;
    finding.fault = Fault::node;
  }
  return findings;
}

}  // namespace whichrank::checks
