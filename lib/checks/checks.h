#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/fabric/link.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"
#include "lib/model/peer.h"
#include "lib/model/pod_facts.h"
#include "lib/model/probe.h"

namespace whichrank::checks {

// The pod's tests with other nodes' agents. The second node is asked only if the first failed a port.
struct FabricTests {
  struct WithNode {
    std::string node;
    std::vector<fabric::Invitation> own_ends;
    std::vector<fabric::Invitation> its_ends;
    std::vector<fabric::Measurement> measurements;  // in the same order
  };
  std::vector<WithNode> with_nodes;
  std::vector<fabric::Measurement> between_them;
  std::string error;  // why a test is missing
};

// All that a check may look at.
struct Inputs {
  NodeFacts node;
  PodFacts pod;
  ProbeResults probes;
  std::optional<PeerGroup> peers;
  std::string peers_error;  // why there are none, where there should have been
  FabricTests fabric;
};

// By name. A switch is 0 or 1.
using Thresholds = std::map<std::string, double>;

enum class Level { quick, standard, burn_in };

struct Check {
  std::string id;
  Level level;  // the lowest that runs it
  Finding (*judge)(const Inputs&, const Thresholds&);
  Thresholds defaults;
};

// In the order of the report.
const std::vector<Check>& all_checks();
const Check* find_check(std::string_view id);

// With the check's id, its defaults for the thresholds that are not given, and text that is safe to print.
Finding judge(const Check& check, const Inputs& inputs, Thresholds thresholds = {});

Finding judge_hostname(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_allocation(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_ipc(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_acs(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_driver(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_rdma_ports(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_memory(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_compute(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_health(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_gpu_peer(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_pcie_link(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_rdma_transfer(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_rdma_fabric(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_environment(const Inputs& inputs, const Thresholds& thresholds);
Finding judge_job_consistency(const Inputs& inputs, const Thresholds& thresholds);

// What job-consistency compares between pods. It needs no probe.
std::map<std::string, std::string> profile_of(const NodeFacts& node, const PodFacts& pod);

}  // namespace whichrank::checks
