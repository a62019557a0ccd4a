#include "operator/nodes/node_tasks.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/node_check.h"
#include "lib/model/exit_codes.h"
#include "lib/model/names.h"
#include "operator/nodes/drain.h"
#include "operator/nodes/node_writes.h"

namespace whichrank::op {
namespace {

constexpr int kKeepRepairJobSeconds = 24 * 3600;
constexpr std::string_view kTemplateSuffix = "Template";
constexpr std::size_t kMostSparedPodsNamed = 5;
constexpr const char* kRepairAnnotation = "whichrank.dev/repair";  // on a remediation: which repair it is for

Result<> outcome_of(const kube::Reply& reply) {
  const bool is_moot = reply.status == 404 || reply.status == 409;
  return reply.ok() || is_moot ? Result<>() : Error{reply.error};
}

bool has_condition(const Json& object, std::string_view type, std::string_view status) {
  return std::ranges::any_of(json_array(object, {"status", "conditions"}), [&](const Json& condition) {
    return json_string(condition, {"type"}) == type && json_string(condition, {"status"}) == status;
  });
}

bool is_our_remediation(const Json& remediation) {
  return json_object(remediation, {"metadata", "labels"}).contains(names::kNodeTaskLabel);
}

}  // namespace

kube::Reply NodeTasks::write(Write::Verb verb, const std::string& path, Json body) const {
  std::string key = verb == Write::Verb::create ? path + "/" + json_string(body, {"metadata", "name"}) : path;
  return writer_.write(
      {.verb = verb, .priority = Write::Priority::event, .key = std::move(key), .path = path, .body = std::move(body)});
}

std::string NodeTasks::task_name(const char* task, const NodeObject& node) const {
  const WallTime since = node.record ? node.record->since : WallTime();
  return fmt::format("{}-{:012x}", task, stable_hash(settings_.name + node.name + format_time(since) + node.uid) >> 16);
}

Result<> NodeTasks::drain(const NodeObject& node, NodeWork& work) const {
  const WallTime began = node.record.value_or(jobs::NodeRecord()).since;
  bool is_empty = true;
  std::vector<std::string> spared;
  Result<> evicted;
  Result<> listed = api_.list(
      "/api/v1/pods", "fieldSelector=" + kube::url_encode("spec.nodeName=" + node.name), [&](const Json& pod) {
        const DrainAction action = drain_action(pod, began, settings_);
        const std::string name = json_string(pod, {"metadata", "name"});
        if (action != DrainAction::ignore) is_empty = false;
        if (action == DrainAction::spare && spared.size() < kMostSparedPodsNamed)
          spared.push_back(json_string(pod, {"metadata", "namespace"}) + "/" + name);
        if (action != DrainAction::evict) return;
        const kube::Reply reply =
            write(Write::Verb::evict,
                  kube::object_path("v1", json_string(pod, {"metadata", "namespace"}), "pods", name) + "/eviction",
                  {{"apiVersion", "policy/v1"},
                   {"kind", "Eviction"},
                   {"metadata", {{"name", name}}},
                   {"deleteOptions", {{"preconditions", {{"uid", json_string(pod, {"metadata", "uid"})}}}}}});
        // 429 is a disruption budget's refusal.
        if (reply.status != 429 && evicted) evicted = outcome_of(reply);
      });
  if (!listed) return listed;
  work.is_drained = is_empty;
  work.spared_pods = join(spared, ", ");
  return evicted;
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
  const kube::Reply created = write(Write::Verb::create, jobs,
                                    {{"apiVersion", "batch/v1"},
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

// The contract of medik8s: an object of the template's kind without "Template", named after the node,
// which is deleted once the node is healthy.
Result<TaskState> NodeTasks::repair_by_template(const NodeView& node) const {
  const kube::Reply found = api_.get(remediation_path(node.object.name, false));
  const jobs::NodeRecord record = node.object.record.value_or(jobs::NodeRecord());
  const std::string repair = task_name("repair", node.object);
  if (found.ok()) {
    const Json& metadata = json_object(found.body, {"metadata"});
    if (metadata.contains("deletionTimestamp")) return TaskState::running;
    // Another controller's, such as NodeHealthCheck's, says nothing of this fault, but may well cure it.
    if (!is_our_remediation(found.body))
      return passes_again(node) && !record.by_check_pod ? TaskState::succeeded : TaskState::running;
    const bool is_recent = parse_time(json_string(metadata, {"creationTimestamp"})) >= record.since;
    if (json_string(metadata, {"annotations", kRepairAnnotation}, is_recent ? repair : "") != repair) {
      if (const Result<> ended = end_repair(node.object); !ended) return ended.error();
      return TaskState::running;
    }
    if (has_condition(found.body, "Succeeded", "False")) return TaskState::failed;
    const bool reports = !json_array(found.body, {"status", "conditions"}).empty();
    const bool has_healed =
        passes_again(node) && !record.by_check_pod && !has_condition(found.body, "Processing", "True");
    return has_condition(found.body, "Succeeded", "True") || (has_healed && !reports) ? TaskState::succeeded
                                                                                      : TaskState::running;
  }
  if (found.status != 404) return Error{found.error};

  const kube::Reply pattern = api_.get(remediation_path(json_string(settings_.nodes.remediation, {"name"}), true));
  if (!pattern.ok()) return Error{"cannot read the remediation template: " + pattern.error};
  std::string kind = json_string(pattern.body, {"kind"});
  if (kind.ends_with(kTemplateSuffix)) kind.resize(kind.size() - kTemplateSuffix.size());
  const kube::Reply created = write(Write::Verb::create, remediation_path("", false),
                                    {{"apiVersion", json_string(pattern.body, {"apiVersion"})},
                                     {"kind", kind},
                                     {"metadata",
                                      {{"name", node.object.name},
                                       {"labels", {{names::kNodeTaskLabel, "repair"}}},
                                       {"annotations", {{kRepairAnnotation, repair}}}}},
                                     {"spec", json_object(pattern.body, {"spec", "template", "spec"})}});
  if (!created.ok()) return Error{"cannot create the remediation: " + created.error};
  return TaskState::running;
}

Result<> NodeTasks::end_repair(const NodeObject& node) const {
  if (settings_.nodes.remediation.empty()) return {};
  const std::string path = remediation_path(node.name, false);
  const kube::Reply found = api_.get(path);
  return outcome_of(is_our_remediation(found.body) ? write(Write::Verb::remove, path) : found);
}

// A pod that was pre-empted, or could not start, says nothing of the node.
Result<> NodeTasks::read_check(const Json& pod, const NodeObject& node, NodeWork& work) const {
  const Json& containers = json_array(pod, {"status", "containerStatuses"});
  const Json& ended = json_at(containers.empty() ? pod : containers.front(), {"state", "terminated"});
  const std::int64_t code = json_int(ended, {"exitCode"}, -1);
  work.check = json_string(pod, {"status", "phase"}) == "Running" ? TaskState::running : TaskState::waiting;
  if (code != 0 && code != kExitNodeFault) return {};

  const std::string path = kube::object_path("v1", settings_.kube_namespace, "pods", task_name("check", node));
  const Result<http::Answer> log = api_.client().send({.path = path + "/log"});
  const bool has_table = log && log->status == 200;
  if (code == kExitNodeFault) {
    work.check = TaskState::failed;
    work.check_message = shorten(printable(join(split(json_string(ended, {"message"}), '\n'), " ")), 600);
    if (has_table) work.failed_checks = jobs::failed_checks(log->body);
    return {};
  }
  if (!has_table)
    return Error{"cannot read the check pod's log: " +
                 (log ? shorten(printable(log->body), 200) : log.error().message)};
  work.check_message =
      jobs::why_unproven(log->body, node.health.had, node.record.value_or(jobs::NodeRecord()).failed_checks);
  work.check = work.check_message.empty() ? TaskState::succeeded : TaskState::unproven;
  return {};
}

Result<> NodeTasks::check(const NodeObject& node, bool may_start, NodeWork& work) const {
  const std::string pods = kube::object_path("v1", settings_.kube_namespace, "pods");
  const kube::Reply found = api_.get(pods + "/" + task_name("check", node));
  if (found.ok()) return read_check(found.body, node, work);
  if (found.status != 404 || !may_start) return outcome_of(found);

  const kube::Reply pattern =
      api_.get(kube::object_path("v1", settings_.kube_namespace, "podtemplates", settings_.name + "-check"));
  if (!pattern.ok()) return Error{pattern.error};
  const bool is_retest = node.record && node.record->state == jobs::NodeState::retesting;
  Json pod = jobs::check_pod(pattern.body, node.name, node.gpus, {});
  Json& container = pod["spec"]["containers"][0];
  // The chart's level may be `quick`, which opens no GPU's memory.
  if (is_retest) container["args"].push_back("--level=standard");
  // Under DRA there is no resource to ask for. The node is drained, so the pod may take all GPUs from NVIDIA's runtime.
  if (is_retest && node.gpus.empty() && node.health.had.gpus > 0)
    container["env"].push_back({{"name", "NVIDIA_VISIBLE_DEVICES"}, {"value", "all"}});
  pod["metadata"]["name"] = task_name("check", node);
  work.check = TaskState::waiting;
  return outcome_of(write(Write::Verb::create, pods, pod));
}

Result<> NodeTasks::end_check(const NodeObject& node) const {
  const std::string path = kube::object_path("v1", settings_.kube_namespace, "pods", task_name("check", node));
  return outcome_of(write(Write::Verb::remove, path));
}

Result<> clean_up(const kube::Api& api, const std::string& own_namespace) {
  Result<> outcome;
  const auto keep_error = [&](const kube::Reply& reply) {
    if (!reply.ok() && reply.status != 404) outcome = Error{reply.error};
  };
  const Result<> listed = api.list("/api/v1/nodes", "", [&](const Json& object) {
    const NodeObject node = node_object_of(object);
    const std::string path = kube::object_path("v1", "", "nodes", node.name);
    if (const Json patch = taint_patch(node, std::nullopt); !patch.is_null()) keep_error(api.merge_patch(path, patch));
    const bool has_ours =
        has_condition(object, names::kNodeFault, "True") || has_condition(object, names::kNodeFault, "False");
    if (!has_ours && !node.has_health && !node.record && !node.checked_at) return;
    Json patch = Json::object();
    patch["metadata"]["labels"][names::kStateLabel] = nullptr;
    for (const char* key :
         {names::kRecordAnnotation, names::kCheckedAnnotation, names::kRequestAnnotation, jobs::kHealthAnnotation})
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
