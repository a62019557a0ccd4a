#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/jobs/jobs_run.h"
#include "lib/jobs/node_record.h"
#include "lib/protocol/node.h"

namespace whichrank::jobs {

// An agent that has not reported for so long is silent: its last findings no longer show anything.
inline constexpr Seconds kAgentSilence = 5min;
// How long a new leader trusts the stored findings of an agent that it has not heard. Three reports, by default.
inline constexpr Seconds kTimeToHearAgents = 90s;

// A check and a namespace. The empty namespace stands for all.
using CheckScope = std::pair<std::string, std::string>;

// Pieces of hardware that are at fault: an RDMA port by its name, or else a cause such as "gpu-fault".
using FaultyParts = std::set<std::string>;

// The agent's last result for a check.
struct AgentResult {
  Status status = Status::unknown;
  FaultyParts parts;

  bool operator==(const AgentResult&) const = default;
};

// A check that has failed, and has not passed since.
struct OpenFault {
  std::string message;
  WallTime since;
  bool by_agent = false;  // the agent failed it; else a pod did, and the agent confirmed `part`
  std::string part;
  bool demoted = false;  // it counts towards a circuit breaker that has tripped

  bool operator==(const OpenFault&) const = default;
};

// A tenant's word that a check failed on a node.
struct Claim {
  std::string pod;
  FaultyParts parts;
  WallTime since;
  WallTime renewed;
  std::optional<AgentResult> agent_saw;  // the agent's next result for the check; when that changes, the claim ends
  bool demoted = false;

  bool operator==(const Claim&) const = default;
};

struct NodeFault {
  std::string check;
  std::string reason;
  std::string message;
  bool confirmed = false;  // by the agent's own evidence
};

// What the Node object says of the machine just now.
struct KubeletStatus {
  std::string boot_id;
  std::int64_t advertised_gpus = 0;  // allocatable
};

KubeletStatus kubelet_status_of(const Json& node);

// All the evidence from which a node's condition, taint and circuit breakers follow. It is kept on the Node, so that
// every replica decides alike. A node that stays as it is does not change it, and so costs no write.
struct NodeHealth {
  std::map<std::string, AgentResult> results;  // by check
  std::optional<protocol::Hardware> hardware;
  std::string fabric_url;
  std::string boot_id;                   // of the boot in which the agent last reported
  std::optional<WallTime> silent_since;  // set once the agent has been silent for kAgentSilence
  std::optional<WallTime> heard_at;      // the agent's first report in the present state of a drain or a repair

  std::map<std::string, OpenFault> faults;  // by check
  std::map<CheckScope, Claim> claims;
  // When a claim was last refuted, or a warning or failure of the agent's gave way to another result. What pods found
  // before that may no longer hold.
  std::optional<WallTime> cleared_at;

  Equipment had;
  std::optional<WallTime> vanished_at;  // since when its agent has missed a GPU or a card
  std::optional<WallTime> less_since;   // since when it has been in service with fewer advertised GPUs than `had`
  bool is_out = false;                  // it has had a fault, and has not yet been seen whole again

  JobsRun jobs_run;

  bool operator==(const NodeHealth&) const = default;

  void add_report(const protocol::NodeReport& report, const KubeletStatus& kubelet, const NodeRecord& record,
                  WallTime now);
  void add_claim(const CheckScope& scope, const std::string& pod, const Finding& finding, WallTime now);
  void add_pass(const CheckScope& scope, WallTime now);
  // Expires claims, and keeps `had` and `is_out` up to date.
  void advance(const KubeletStatus& kubelet, const NodeRecord& record, WallTime now);
  // An administrator's word that the node is meant to be as it is now. Faults that the agent still sees stay.
  void accept(const KubeletStatus& kubelet);

  bool agent_fails() const;
  // The GPUs or cards that it had, and has neither got nor lent, as a sentence; or "".
  std::string vanished() const;
  // The same, or else the ports that went down or the GPUs that it no longer advertises. None of it is a fault yet.
  std::string lacks_in_service(const KubeletStatus& kubelet) const;
  // What it had and has not got back, as a sentence; or "".
  std::string lacks(const KubeletStatus& kubelet) const;
  std::optional<NodeFault> fault(const KubeletStatus& kubelet) const;
};

bool is_check_id(const std::string& id);

// "rdma-ports" gives "RdmaPortsFailed".
std::string fault_reason(const std::string& check);

}  // namespace whichrank::jobs
