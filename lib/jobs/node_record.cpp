#include "lib/jobs/node_record.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"
#include "lib/jobs/resources.h"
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
  return NodeRecord{.state = static_cast<NodeState>(state - kStates.begin()),
                    .check = printable(json_string(json, {"check"})),
                    .note = printable(json_string(json, {"note"})),
                    .began = parse_time(json_string(json, {"began"})).value_or(WallTime()),
                    .since = parse_time(json_string(json, {"since"})).value_or(WallTime()),
                    .repairs = static_cast<int>(json_int(json, {"repairs"})),
                    .by_check_pod = json_bool(json, {"by_check_pod"})};
}

Json to_json(const NodeRecord& record) {
  return {{"state", to_string(record.state)},
          {"check", record.check},
          {"note", record.note},
          {"began", format_time(record.began)},
          {"since", format_time(record.since)},
          {"repairs", record.repairs},
          {"by_check_pod", record.by_check_pod}};
}

Json all_gpus_of(const Json& node) {
  Json gpus = Json::object();
  for (const auto& [resource, count] : json_object(node, {"status", "allocatable"}).items()) {
    if (is_gpu(resource) && parse_quantity(count) > 0) gpus[resource] = count;
  }
  return gpus;
}

Json check_pod(const Json& pod_template, const std::string& node, const Json& gpus,
               const std::vector<std::string>& arguments) {
  Json pod = json_object(pod_template, {"template"});
  pod["apiVersion"] = "v1";
  pod["kind"] = "Pod";
  // Not by nodeName: only the scheduler waits for the GPUs to be free, and lets a job take them back.
  Json term = Json::object();
  term["matchFields"].push_back({{"key", "metadata.name"}, {"operator", "In"}, {"values", Json::array({node})}});
  pod["spec"]["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]["nodeSelectorTerms"]
      .push_back(term);
  Json& container = pod["spec"]["containers"][0];
  container["resources"]["limits"] = gpus;
  for (const std::string& argument : arguments) container["args"].push_back(argument);
  return pod;
}

}  // namespace whichrank::jobs
