#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"

namespace whichrank::jobs {

// The operator's own annotations on a Node, beside the record.
inline constexpr const char* kHealthAnnotation = "whichrank.dev/health";
inline constexpr const char* kCordonedAnnotation = "whichrank.dev/cordoned";  // the cordon is ours

enum class NodeState {
  in_service,
  suspect,
  quarantined,
  draining,
  drained,
  in_repair,
  retesting,
  needs_person,
  acknowledged,
  released
};

// "in-repair"
std::string_view to_string(NodeState state);

// A node's last fault, and how far it is on its way back. It is kept on the Node, so any leader can go on from it.
struct NodeRecord {
  NodeState state = NodeState::in_service;
  std::string check;
  std::string note;  // why it is in this state, or is getting no further
  WallTime began;    // when the fault was first seen
  WallTime since;    // in this state
  int repairs = 0;
  bool by_check_pod = false;               // the agent cannot see this fault
  std::vector<std::string> failed_checks;  // in check pods, since the fault began

  bool operator==(const NodeRecord&) const = default;

  // It stays tainted, even if its agent passes it.
  bool holds_node() const;
  // Whether `time` is surely after the node came to this state. Times are stored in whole seconds.
  bool is_followed_by(std::optional<WallTime> time) const { return time > since + 1s; }
};

// Empty if it has none.
std::optional<NodeRecord> record_on(const Json& node);
Json to_json(const NodeRecord& record);

// What a node has had, and so must have again before it returns to service.
struct Equipment {
  std::int64_t gpus = 0;  // on the PCI bus
  std::int64_t advertised_gpus = 0;
  std::int64_t rdma_cards = 0;
  std::int64_t active_ports = 0;

  bool operator==(const Equipment&) const = default;
};

// The value of the node's health annotation, or null.
Json health_on(const Json& node);
Equipment equipment_in(const Json& health);
Json to_json(const Equipment& equipment);

}  // namespace whichrank::jobs
