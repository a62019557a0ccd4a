#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/jobs/node_record.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"

namespace whichrank::op {

// The little of a node's object that the operator keeps.
struct NodeObject {
  std::string name;
  std::string uid;
  std::string version;
  bool lost = false;
  bool has_gpus = false;
  bool tainted = false;  // by us
  Json other_taints = Json::array();
  std::string fault_reason;  // of our condition, while it is true
  std::string fault_message;

  Json gpus = Json::object();  // as resource limits
  std::optional<jobs::NodeRecord> record;
  std::optional<WallTime> checked_at;
  std::string request;
};

NodeObject node_object_of(const Json& object);

// A tenant's word that a check failed on a node.
struct Claim {
  std::string pod;
  SteadyTime since{};
  SteadyTime renewed{};
  std::optional<std::string> agent_saw;  // the agent's next finding for the check; when that changes, the claim ends
};

struct DatedKernelLine {
  WallTime at;
  std::string text;
};

struct Node {
  NodeObject object;

  std::optional<std::vector<Finding>> findings;  // the agent's; empty until it has reported
  SteadyTime reported_at;
  bool is_agent_silent = false;
  std::string fabric_url;
  std::map<std::string, SteadyTime> failing_since;  // by check
  std::vector<DatedKernelLine> kernel_log;

  std::map<std::pair<std::string, std::string>, Claim> claims;  // by check and namespace
  std::optional<SteadyTime> inherited_at;  // when this leader found a condition whose claims an earlier one had heard

  std::string withheld;  // why it has no taint, though it deserves one
  std::string planned;   // what was last queued, and when
  SteadyTime planned_at{};
};

struct NodeFault {
  std::string check;
  std::string reason;
  std::string message;
  bool confirmed = false;  // by the agent's own evidence
};

// "rdma-ports" gives "RdmaPortsFailed".
std::string fault_reason(const std::string& check);

std::optional<NodeFault> fault_of(const Node& node);

}  // namespace whichrank::op
