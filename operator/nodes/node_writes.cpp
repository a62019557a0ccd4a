#include "operator/nodes/node_writes.h"

#include "lib/jobs/stored_health.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

void add_condition(const NodeObject& node, const std::optional<NodeFault>& fault, const Now& now, Json& patch,
                   Writes& writes) {
  const NodeFault shown = fault.value_or(NodeFault{.reason = "Healthy", .message = "The node passes again."});
  Json condition = {{"type", names::kNodeFault},
                    {"status", fault ? "True" : "False"},
                    {"reason", shown.reason},
                    {"message", shown.message},
                    {"lastHeartbeatTime", format_time(now.wall)}};
  if (fault.has_value() == node.fault_reason.empty()) condition["lastTransitionTime"] = format_time(now.wall);
  patch["status"]["conditions"].push_back(std::move(condition));
  if (fault && fault->reason == node.fault_reason) return;
  writes.push_back(event_write({.about = {.kind = "Node", .name = node.name, .uid = node.uid},
                                .key = shown.reason + node.version,
                                .reason = fault ? shown.reason : "NodeFaultCleared",
                                .message = shown.message,
                                .warning = fault.has_value()}));
}

}  // namespace

// The GPU Operator's DaemonSets do not tolerate our taint, and without them the node gets no driver or device plugin.
// Every DaemonSet tolerates a cordon. So its nodes are cordoned, and their taint only marks them.
Json taint_patch(const NodeObject& node, const std::optional<std::string>& check) {
  const bool wants_cordon = check && (node.has_gpu_operator || node.cordoned_by_us);
  std::string effect;
  if (check) effect = wants_cordon ? "PreferNoSchedule" : "NoSchedule";

  Json patch;
  if (effect != node.taint_effect) {
    Json& taints = patch["spec"]["taints"] = node.other_taints;
    if (check) taints.push_back({{"key", names::kFaultTaint}, {"value", *check}, {"effect", effect}});
  }
  // A cordon that was there before is not marked as ours, and so is never removed.
  if (wants_cordon ? !node.cordoned : node.cordoned_by_us) {
    patch["spec"]["unschedulable"] = wants_cordon ? Json(true) : Json();
    patch["metadata"]["annotations"][jobs::kCordonedAnnotation] = wants_cordon ? Json("true") : Json();
  }
  // Taints are one list with no merge key, so the version guards the others'.
  if (!patch.is_null()) patch["metadata"]["resourceVersion"] = node.version;
  return patch;
}

void plan_node_write(const Node& node, const std::optional<std::string>& taint_check, const Now& now, Writes& writes) {
  const NodeObject& object = node.object;
  const std::optional<NodeFault> fault = node.fault();
  Write write{.verb = Write::Verb::merge_patch,
              .priority = Write::Priority::diagnosis,
              .key = "node/" + object.name,
              .path = kube::object_path("v1", "", "nodes", object.name),
              .body = taint_patch(object, taint_check)};
  if (write.body.is_null()) {
    const bool shows_fault = (fault ? fault->message : "") == object.fault_message;
    if (shows_fault && node.is_stored()) return;
    if (!shows_fault) add_condition(object, fault, now, write.body, writes);
    write.verb = Write::Verb::strategic_patch;
    write.priority = shows_fault && !fault && !node.health.is_out ? Write::Priority::routine : Write::Priority::culprit;
    write.path += "/status";
  }
  // Each write carries the evidence, so that no leader finds a taint or a condition without it. The version keeps a
  // leader whose watch is behind from overwriting what it has not seen.
  write.body["metadata"]["annotations"][jobs::kHealthAnnotation] = dump_json(to_json(node.health));
  write.body["metadata"]["resourceVersion"] = object.version;
  writes.push_back(std::move(write));
}

}  // namespace whichrank::op
