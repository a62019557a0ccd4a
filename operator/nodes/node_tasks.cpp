#include "operator/nodes/node_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"

namespace whichrank::op {
namespace {

constexpr int kKeepRepairJobSeconds = 24 * 3600;
constexpr std::string_view kTemplateSuffix = "Template";

Result<> outcome_of(const kube::Reply& reply) {
  const bool is_moot = reply.status == 404 || reply.status == 409;
  return reply.ok() || is_moot ? Result<>() : Error{reply.error};
}

bool has_condition(const Json& object, std::string_view type, std::string_view status) {
  return std::ranges::any_of(json_array(object, {"status", "conditions"}), [&](const Json& condition) {
    return json_string(condition, {"type"}) == type && json_string(condition, {"status"}) == status;
  });
}

bool stays_in_a_drain(const Json& pod) {
  const std::string phase = json_string(pod, {"status", "phase"});
  const auto is_daemon_set = [](const Json& owner) { return json_string(owner, {"kind"}) == "DaemonSet"; };
  return phase == "Succeeded" || phase == "Failed" ||
         !json_at(pod, {"metadata", "annotations", "kubernetes.io/config.mirror"}).is_null() ||
         std::ranges::any_of(json_array(pod, {"metadata", "ownerReferences"}), is_daemon_set);
}

// A pod that was pre-empted, or could not start, says nothing of the node.
void read_check(const Json& pod, NodeWork& work) {
  const Json& containers = json_array(pod, {"status", "containerStatuses"});
  const Json& ended = json_at(containers.empty() ? pod : containers.front(), {"state", "terminated"});
  const std::int64_t code = json_int(ended, {"exitCode"}, -1);
  work.check = code == 0                                            ? TaskState::succeeded
               : code == kExitNodeFault                             ? TaskState::failed
               : json_string(pod, {"status", "phase"}) == "Running" ? TaskState::running
                                                                    : TaskState::waiting;
  work.check_message = shorten(printable(join(split(json_string(ended, {"message"}), '\n'), " ")), 600);
}

}  // namespace

std::string NodeTasks::task_name(const char* task, const NodeObject& node) const {
  const WallTime since = node.record ? node.record->since : WallTime();
  return fmt::format("{}-{:012x}", task, stable_hash(settings_.name + node.name + format_time(since) + node.uid) >> 16);
}

Result<bool> NodeTasks::drain(const NodeObject& node) const {
  bool is_empty = true;
  Result<> evicted;
  const Result<> listed = api_.list(
      "/api/v1/pods", "fieldSelector=" + kube::url_encode("spec.nodeName=" + node.name), [&](const Json& pod) {
        if (stays_in_a_drain(pod)) return;
        is_empty = false;
        if (!json_at(pod, {"metadata", "deletionTimestamp"}).is_null()) return;
        const std::string name = json_string(pod, {"metadata", "name"});
        const kube::Reply reply = api_.create(
            kube::object_path("v1", json_string(pod, {"metadata", "namespace"}), "pods", name) + "/eviction",
            {{"apiVersion", "policy/v1"},
             {"kind", "Eviction"},
             {"metadata", {{"name", name}}},
             {"deleteOptions", {{"preconditions", {{"uid", json_string(pod, {"metadata", "uid"})}}}}}});
        // 429 is a disruption budget's refusal.
        if (reply.status != 429 && evicted) evicted = outcome_of(reply);
      });
  if (!listed || !evicted) return (listed ? evicted : listed).error();
  return is_empty;
}

Result<TaskState> NodeTasks::repair(const NodeView& node) const {
  if (!settings_.nodes.repairs()) return TaskState::failed;
  return settings_.nodes.repair_job.empty() ? repair_by_template(node) : repair_by_job(node.object);
}

Result<TaskState> NodeTasks::repair_by_job(const NodeObject& node) const {
  const std::string jobs = kube::object_path("batch/v1", settings_.kube_namespace, "jobs");
  const std::string name = task_name("repair", node);
  const kube::Reply found = api_.get(jobs + "/" + name);
  if (found.ok()) {
    if (has_condition(found.body, "Complete", "True")) return TaskState::succeeded;
    return has_condition(found.body, "Failed", "True") ? TaskState::failed : TaskState::running;
  }
  if (found.status != 404) return Error{found.error};

  Json spec = {{"backoffLimit", 0},
               {"ttlSecondsAfterFinished", kKeepRepairJobSeconds},
               {"activeDeadlineSeconds", static_cast<int>(settings_.nodes.step_time.count())}};
  spec.update(settings_.nodes.repair_job);
  Json& pod = spec["template"]["spec"];
  pod["nodeName"] = node.name;
  pod["tolerations"].push_back({{"operator", "Exists"}});
  if (!pod.contains("restartPolicy")) pod["restartPolicy"] = "Never";
  for (Json& container : pod["containers"]) {
    container["env"].push_back({{"name", "NODE_NAME"}, {"value", node.name}});
    container["env"].push_back({{"name", "FAILED_CHECK"}, {"value", node.record.value_or(jobs::NodeRecord()).check}});
  }
  const kube::Reply created =
      api_.create(jobs, {{"apiVersion", "batch/v1"},
                         {"kind", "Job"},
                         {"metadata", {{"name", name}, {"labels", {{names::kNodeTaskLabel, "repair"}}}}},
                         {"spec", spec}});
  if (!created.ok()) return Error{"cannot create the repair Job: " + created.error};
  return TaskState::running;
}

std::string NodeTasks::remediation_path(const std::string& name, bool of_template) const {
  const Json& reference = settings_.nodes.remediation;
  std::string kind = json_string(reference, {"kind"});
  if (!of_template && kind.ends_with(kTemplateSuffix)) kind.resize(kind.size() - kTemplateSuffix.size());
  std::ranges::transform(kind, kind.begin(), [](unsigned char c) { return std::tolower(c); });
  return kube::object_path(json_string(reference, {"apiVersion"}), json_string(reference, {"namespace"}), kind + "s",
                           name);
}

// The contract of medik8s and Cluster API: an object of the template's kind without "Template", named after the node,
// which is deleted once the node is healthy.
Result<TaskState> NodeTasks::repair_by_template(const NodeView& node) const {
  const kube::Reply found = api_.get(remediation_path(node.object.name, false));
  if (found.ok()) {
    if (has_condition(found.body, "Succeeded", "False")) return TaskState::failed;
    const bool reports = !json_array(found.body, {"status", "conditions"}).empty();
    const bool has_healed = passes_again(node) && !node.object.record.value_or(jobs::NodeRecord()).by_check_pod &&
                            !has_condition(found.body, "Processing", "True");
    return has_condition(found.body, "Succeeded", "True") || (has_healed && !reports) ? TaskState::succeeded
                                                                                      : TaskState::running;
  }
  if (found.status != 404) return Error{found.error};

  const kube::Reply pattern = api_.get(remediation_path(json_string(settings_.nodes.remediation, {"name"}), true));
  if (!pattern.ok()) return Error{"cannot read the remediation template: " + pattern.error};
  std::string kind = json_string(pattern.body, {"kind"});
  if (kind.ends_with(kTemplateSuffix)) kind.resize(kind.size() - kTemplateSuffix.size());
  const kube::Reply created =
      api_.create(remediation_path("", false),
                  {{"apiVersion", json_string(pattern.body, {"apiVersion"})},
                   {"kind", kind},
                   {"metadata", {{"name", node.object.name}, {"labels", {{names::kNodeTaskLabel, "repair"}}}}},
                   {"spec", json_object(pattern.body, {"spec", "template", "spec"})}});
  if (!created.ok()) return Error{"cannot create the remediation: " + created.error};
  return TaskState::running;
}

void NodeTasks::end_repair(const NodeObject& node) const {
  if (!settings_.nodes.remediation.empty()) api_.remove(remediation_path(node.name, false));
}

Result<> NodeTasks::check(const NodeObject& node, bool may_start, NodeWork& work) const {
  const std::string pods = kube::object_path("v1", settings_.kube_namespace, "pods");
  const kube::Reply found = api_.get(pods + "/" + task_name("check", node));
  if (found.ok()) read_check(found.body, work);
  if (found.status != 404 || !may_start) return outcome_of(found);

  const kube::Reply pattern =
      api_.get(kube::object_path("v1", settings_.kube_namespace, "podtemplates", settings_.name + "-check"));
  if (!pattern.ok()) return Error{pattern.error};
  Json pod = jobs::check_pod(pattern.body, node.name, node.gpus, {});
  pod["metadata"]["name"] = task_name("check", node);
  work.check = TaskState::waiting;
  return outcome_of(api_.create(pods, pod));
}

void NodeTasks::end_check(const NodeObject& node) const {
  api_.remove(kube::object_path("v1", settings_.kube_namespace, "pods", task_name("check", node)));
}

Result<> clean_up(const kube::Api& api, const std::string& own_namespace) {
  Result<> outcome;
  const auto keep_error = [&](const kube::Reply& reply) {
    if (!reply.ok() && reply.status != 404) outcome = Error{reply.error};
  };
  const Result<> listed = api.list("/api/v1/nodes", "", [&](const Json& object) {
    const NodeObject node = node_object_of(object);
    const std::string path = kube::object_path("v1", "", "nodes", node.name);
    if (node.tainted)
      keep_error(api.merge_patch(
          path, {{"metadata", {{"resourceVersion", node.version}}}, {"spec", {{"taints", node.other_taints}}}}));
    const bool has_ours =
        has_condition(object, names::kNodeFault, "True") || has_condition(object, names::kNodeFault, "False");
    if (!has_ours && !node.record && !node.checked_at) return;
    Json patch = Json::object();
    patch["metadata"]["labels"][names::kStateLabel] = nullptr;
    for (const char* key : {names::kRecordAnnotation, names::kCheckedAnnotation, names::kRequestAnnotation})
      patch["metadata"]["annotations"][key] = nullptr;
    patch["status"]["conditions"].push_back({{"type", names::kNodeFault}, {"$patch", "delete"}});
    keep_error(api.strategic_patch(path + "/status", patch));
  });
  const std::string ours = "?propagationPolicy=Background&labelSelector=" + kube::url_encode(names::kNodeTaskLabel);
  keep_error(api.remove(kube::object_path("batch/v1", own_namespace, "jobs") + ours));
  keep_error(api.remove(kube::object_path("v1", own_namespace, "pods") + ours));
  return listed ? outcome : listed;
}

}  // namespace whichrank::op
