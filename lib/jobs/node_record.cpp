#include "lib/jobs/node_record.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr auto kStates =
    std::to_array<std::string_view>({"in-service", "suspect", "quarantined", "draining", "drained", "in-repair",
                                     "retesting", "needs-person", "acknowledged", "released"});

}  // namespace

std::string_view to_string(NodeState state) { return kStates.at(static_cast<std::size_t>(state)); }

bool NodeRecord::holds_node() const {
  if (state == NodeState::in_service || state == NodeState::released) return false;
  return by_check_pod || (state != NodeState::suspect && state != NodeState::quarantined);
}

std::optional<NodeRecord> record_on(const Json& node) {
  const Json json = parse_json(json_string(node, {"metadata", "annotations", names::kRecordAnnotation})).value_or({});
  const auto* const state = std::ranges::find(kStates, json_string(json, {"state"}));
  if (state == kStates.end()) return std::nullopt;
  NodeRecord record{.state = static_cast<NodeState>(state - kStates.begin()),
                    .check = printable(json_string(json, {"check"})),
                    .note = printable(json_string(json, {"note"})),
                    .began = parse_time(json_string(json, {"began"})).value_or(WallTime()),
                    .since = parse_time(json_string(json, {"since"})).value_or(WallTime()),
                    .repairs = static_cast<int>(json_int(json, {"repairs"})),
                    .by_check_pod = json_bool(json, {"by_check_pod"})};
  for (const Json& id : json_array(json, {"failed_checks"}))
    record.failed_checks.push_back(printable(json_string(id, {})));
  return record;
}

Json to_json(const NodeRecord& record) {
  return {{"state", to_string(record.state)},
          {"check", record.check},
          {"note", record.note},
          {"began", format_time(record.began)},
          {"since", format_time(record.since)},
          {"repairs", record.repairs},
          {"by_check_pod", record.by_check_pod},
          {"failed_checks", record.failed_checks}};
}

Json health_on(const Json& node) {
  return parse_json(json_string(node, {"metadata", "annotations", kHealthAnnotation})).value_or({});
}

Equipment equipment_in(const Json& health) {
  const Json& had = json_at(health, {"had"});
  return {.gpus = json_int(had, {"gpus"}),
          .advertised_gpus = json_int(had, {"advertised_gpus"}),
          .rdma_cards = json_int(had, {"rdma_cards"}),
          .active_ports = json_int(had, {"active_ports"})};
}

Json to_json(const Equipment& equipment) {
  return {{"gpus", equipment.gpus},
          {"advertised_gpus", equipment.advertised_gpus},
          {"rdma_cards", equipment.rdma_cards},
          {"active_ports", equipment.active_ports}};
}

}  // namespace whichrank::jobs
