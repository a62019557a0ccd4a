#include "operator/nodes/node_actions.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/kube/event.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

using jobs::NodeRecord;
using jobs::NodeState;

constexpr Seconds kIdleCheckWait = 2min;  // a check pod that has not started by then is on a node that is not idle

// "NodeInRepair"
std::string event_reason(NodeState state) {
  std::string reason = "Node";
  for (const std::string& word : split(to_string(state), '-')) reason += upper_first(word);
  return reason;
}

// A conflict means that the Node has changed, which the watch will bring.
Result<> unless_conflict(const kube::Reply& reply) {
  return reply.ok() || reply.status == 409 ? Result<>() : Error{reply.error};
}

}  // namespace

NodeActionMetrics::NodeActionMetrics(http::Metrics& metrics)
    : states(metrics.gauges("node_state", "1 for each node that is not in service, by its state.")),
      returns(metrics.counters("nodes_returned_total", "Nodes that came back into service.").Add({})),
      time_out_of_service(metrics.counters("node_return_seconds_total", "Their time from fault to return.").Add({})) {}

Result<> NodeActions::step(const std::vector<NodeView>& nodes, std::size_t budget) {
  std::erase_if(checking_since_, [&](const auto& entry) {
    return std::ranges::none_of(nodes, [&](const NodeView& node) { return node.object.name == entry.first; });
  });
  Result<> outcome;
  for (const NodeView& node : nodes) {
    const std::optional<NodeRecord>& record = node.object.record;
    if (record && record->state != NodeState::in_service)
      metrics_.states.set({{"node", node.object.name}, {"state", std::string(to_string(record->state))}}, 1);
    if (!node.is_stored) continue;
    if (const Result<> done = act(node, budget); !done) outcome = Error{node.object.name + ": " + done.error().message};
  }
  metrics_.states.drop_others();
  const Result<> removed = remove_leftovers();
  return outcome ? removed : outcome;
}

Result<> NodeActions::remove_leftovers() {
  Result<> outcome;
  const auto is_done = [&](const std::string& node, const Result<>& removed) {
    if (!removed) outcome = Error{node + ": " + removed.error().message};
    return static_cast<bool>(removed);
  };
  std::erase_if(ended_repairs_, [&](const auto& node) { return is_done(node.first, tasks_.end_repair(node.second)); });
  std::erase_if(ended_checks_, [&](const auto& node) { return is_done(node.first, tasks_.end_check(node.second)); });
  return outcome;
}

Result<> NodeActions::act(const NodeView& node, std::size_t budget) {
  const NodePolicy& policy = settings_.nodes;
  const NodeObject& object = node.object;
  if (!policy.taint && policy.idle_check_interval == 0s)
    return object.record || object.checked_at || !object.request.empty() ? unless_conflict(store(object, std::nullopt))
                                                                         : Result<>();

  // Work that fails still runs out of time, and so ends in a call for a person.
  NodeWork work;
  Result<> worked = object.request.empty() ? do_work(node, budget, work) : Result<>();
  const NodeRecord before = object.record.value_or(NodeRecord());
  const NodeRecord after = next_record(node, work, policy, wall_now());
  if (after == before)
    return object.request.empty()
               ? worked
               : unless_conflict(patch(object, {{"annotations", {{names::kRequestAnnotation, nullptr}}}}));
  if (const kube::Reply stored = store(object, after); !stored.ok()) return unless_conflict(stored);

  if (before.state == NodeState::in_repair) ended_repairs_[object.name] = object;
  // The new repair removes what is left of the last, whose remediation has the same name.
  if (after.state == NodeState::in_repair) ended_repairs_.erase(object.name);
  if (before.state == NodeState::retesting || checking_since_.erase(object.name) > 0)
    ended_checks_[object.name] = object;
  if (after.state == NodeState::in_service) {
    metrics_.returns.Increment();
    metrics_.time_out_of_service.Increment((after.since - after.began).count());
  }
  const std::string reason = after.state == before.state ? "ActionWithheld" : event_reason(after.state);
  writer_.submit({event_write({.about = {.kind = "Node", .name = object.name, .uid = object.uid},
                               .key = dump_json(to_json(after)),
                               .reason = reason,
                               .message = after.note,
                               .warning = after.state != NodeState::in_service})});
  return worked;
}

Result<> NodeActions::do_work(const NodeView& node, std::size_t budget, NodeWork& work) {
  const NodeState state = node.object.record.value_or(NodeRecord()).state;
  if (state == NodeState::in_service) return check_if_idle(node, budget, work);
  if (state == NodeState::retesting) return tasks_.check(node.object, passes_again(node), work);
  if (state == NodeState::draining && settings_.nodes.drain) return tasks_.drain(node.object, work);
  if (state == NodeState::in_repair) {
    const Result<TaskState> repair = tasks_.repair(node);
    if (!repair) return repair.error();
    work.repair = *repair;
  }
  return {};
}

Result<> NodeActions::check_if_idle(const NodeView& node, std::size_t budget, NodeWork& work) {
  const NodeObject& object = node.object;
  const Seconds interval = settings_.nodes.idle_check_interval;
  const bool is_due =
      interval > 0s && !object.gpus.empty() && !object.lost && object.checked_at < wall_now() - interval;
  if (!is_due || (!checking_since_.contains(object.name) && checking_since_.size() >= budget)) return {};
  const auto [entry, is_new] = checking_since_.try_emplace(object.name, steady_now());
  const Seconds waited = steady_now() - entry->second;
  Result<> checked = tasks_.check(object, is_new, work);

  // One that has gone gave way to a job. One that failed is kept until its node's record has been stored.
  const bool goes_on = (work.check == TaskState::waiting && waited < kIdleCheckWait) ||
                       (work.check == TaskState::running && waited < settings_.nodes.step_time);
  if (goes_on || work.check == TaskState::failed) return checked;
  ended_checks_[object.name] = object;
  checking_since_.erase(entry);
  const Result<> marked =
      unless_conflict(patch(object, {{"annotations", {{names::kCheckedAnnotation, format_time(wall_now())}}}}));
  if (work.check == TaskState::unproven) return Error{"its idle check showed nothing. " + work.check_message};
  return checked ? marked : checked;
}

kube::Reply NodeActions::store(const NodeObject& node, const std::optional<NodeRecord>& record) {
  Json metadata = Json::object();
  metadata["resourceVersion"] = node.version;  // never a step from a state that has been left
  metadata["labels"][names::kStateLabel] =
      record && record->state != NodeState::in_service ? Json(to_string(record->state)) : Json();
  metadata["annotations"][names::kRecordAnnotation] = record ? Json(dump_json(to_json(*record))) : Json();
  metadata["annotations"][names::kRequestAnnotation] = nullptr;
  if (!record || record->by_check_pod)
    metadata["annotations"][names::kCheckedAnnotation] = record ? Json(format_time(record->began)) : Json();
  return patch(node, std::move(metadata));
}

kube::Reply NodeActions::patch(const NodeObject& node, Json metadata) const {
  return writer_.write({.verb = Write::Verb::merge_patch,
                        .priority = Write::Priority::culprit,
                        .key = "record/" + node.name,
                        .path = kube::object_path("v1", "", "nodes", node.name) + "/status",
                        .body = {{"metadata", std::move(metadata)}}});
}

}  // namespace whichrank::op
