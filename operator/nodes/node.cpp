#include "operator/nodes/node.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"
#include "lib/jobs/resources.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

NodeFault confirmed_fault(const Finding& finding) {
  const std::string message = finding.next.empty() ? finding.summary : finding.summary + " Next: " + finding.next;
  return {finding.id, fault_reason(finding.id), shorten(message, 1000), true};
}

}  // namespace

NodeObject node_object_of(const Json& object) {
  NodeObject node{.name = json_string(object, {"metadata", "name"}),
                  .uid = json_string(object, {"metadata", "uid"}),
                  .version = json_string(object, {"metadata", "resourceVersion"}),
                  .gpus = jobs::all_gpus_of(object),
                  .record = jobs::record_on(object),
                  .checked_at = parse_time(json_string(object, {"metadata", "annotations", names::kCheckedAnnotation})),
                  .request = json_string(object, {"metadata", "annotations", names::kRequestAnnotation})};
  for (const auto& [resource, quantity] : json_object(object, {"status", "capacity"}).items()) {
    node.has_gpus |= jobs::is_gpu(resource);
  }
  for (const Json& taint : json_array(object, {"spec", "taints"})) {
    const bool is_ours = json_string(taint, {"key"}) == names::kFaultTaint;
    node.tainted |= is_ours;
    if (!is_ours) node.other_taints.push_back(taint);
  }
  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    const std::string type = json_string(condition, {"type"});
    const std::string status = json_string(condition, {"status"});
    if (type == "Ready") node.lost = status == "Unknown";
    if (type != names::kNodeFault || status != "True") continue;
    node.fault_reason = json_string(condition, {"reason"});
    node.fault_message = json_string(condition, {"message"});
  }
  return node;
}

std::string fault_reason(const std::string& check) {
  std::string reason;
  for (std::string word : split(check, '-')) {
    word[0] = static_cast<char>(std::toupper(static_cast<unsigned char>(word[0])));
    reason += word;
  }
  return reason + "Failed";
}

std::optional<NodeFault> fault_of(const Node& node) {
  const std::vector<Finding> none;
  const std::vector<Finding>& findings = node.findings ? *node.findings : none;
  for (const Finding& finding : findings) {
    if (finding.status == Status::fail) return confirmed_fault(finding);
  }
  // The agent cannot know that one dead port of eight matters, until a job needs it.
  for (const Finding& finding : findings) {
    const bool claimed = std::any_of(node.claims.begin(), node.claims.end(),
                                     [&](const auto& claim) { return claim.first.first == finding.id; });
    const bool stands = node.inherited_at && node.object.fault_message == confirmed_fault(finding).message;
    if (finding.status == Status::warn && (claimed || stands)) return confirmed_fault(finding);
  }
  if (node.claims.empty()) return std::nullopt;
  // None of the tenant's own text, which would show on an object that it does not own.
  const auto& [about, claim] = *node.claims.begin();
  return NodeFault{about.first, "ReportedByPod",
                   fmt::format("A pod's preflight failed {} here; the agent has not confirmed it. Next: kubectl -n {} "
                               "describe pod {}",
                               about.first, about.second, claim.pod)};
}

}  // namespace whichrank::op
