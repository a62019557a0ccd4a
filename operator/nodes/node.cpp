#include "operator/nodes/node.h"

#include <cctype>

#include "lib/jobs/node_check.h"
#include "lib/jobs/resources.h"
#include "lib/jobs/stored_health.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

// The reverse of fault_reason(), or "".
std::string check_of_reason(std::string_view reason) {
  constexpr std::string_view kSuffix = "Failed";
  if (!reason.ends_with(kSuffix)) return "";
  std::string check;
  for (const unsigned char c : reason.substr(0, reason.size() - kSuffix.size())) {
    if (std::isupper(c) != 0 && !check.empty()) check += '-';
    check += static_cast<char>(std::tolower(c));
  }
  return check;
}

void read_fault_condition(const Json& condition, NodeObject& node) {
  node.fault_reason = json_string(condition, {"reason"});
  node.fault_message = json_string(condition, {"message"});
  const std::string check = check_of_reason(node.fault_reason);
  if (node.has_health || !jobs::is_check_id(check)) return;
  node.health.faults[check] = {.message = node.fault_message,
                               .since = parse_time(json_string(condition, {"lastTransitionTime"})).value_or(WallTime()),
                               .by_agent = true};
}

}  // namespace

NodeObject node_object_of(const Json& object) {
  const Json& annotations = json_object(object, {"metadata", "annotations"});
  const Json health = jobs::health_on(object);
  NodeObject node{.name = json_string(object, {"metadata", "name"}),
                  .uid = json_string(object, {"metadata", "uid"}),
                  .version = json_string(object, {"metadata", "resourceVersion"}),
                  .kubelet = jobs::kubelet_status_of(object),
                  .cordoned = json_bool(object, {"spec", "unschedulable"}),
                  .cordoned_by_us = annotations.contains(jobs::kCordonedAnnotation),
                  .has_health = health.is_object(),
                  .health = jobs::node_health_from_json(health),
                  .gpus = jobs::all_gpus_of(object),
                  .record = jobs::record_on(object),
                  .checked_at = parse_time(json_string(annotations, {names::kCheckedAnnotation})),
                  .request = json_string(annotations, {names::kRequestAnnotation})};
  for (const auto& [resource, quantity] : json_object(object, {"status", "capacity"}).items()) {
    node.is_said_to_have_gpus |= jobs::is_gpu(resource);
  }
  for (const auto& [label, value] : json_object(object, {"metadata", "labels"}).items()) {
    node.has_gpu_operator |= label.starts_with("nvidia.com/gpu.deploy.");
    node.is_said_to_have_gpus |= label == "nvidia.com/gpu.present" && value == "true";
  }
  for (const Json& taint : json_array(object, {"spec", "taints"})) {
    if (json_string(taint, {"key"}) == names::kFaultTaint) {
      node.taint_effect = json_string(taint, {"effect"});
    } else {
      node.other_taints.push_back(taint);
    }
  }
  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    const std::string type = json_string(condition, {"type"});
    const std::string status = json_string(condition, {"status"});
    if (type == "Ready") {
      node.lost = status == "Unknown";
      node.status_at = parse_time(json_string(condition, {"lastHeartbeatTime"}));
      node.ready_changed_at = parse_time(json_string(condition, {"lastTransitionTime"}));
    }
    if (type == names::kNodeFault && status == "True") read_fault_condition(condition, node);
  }
  return node;
}

}  // namespace whichrank::op
