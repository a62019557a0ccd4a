#include "lib/jobs/selectors.h"

#include <algorithm>

namespace whichrank::jobs {
namespace {

bool meets_all_requirements(const Json& labels, const Json& requirements) {
  return std::all_of(requirements.begin(), requirements.end(),
                     [&](const Json& requirement) { return meets_requirement(labels, requirement); });
}

}  // namespace

bool meets_requirement(const Json& labels, const Json& requirement) {
  const Json& label = json_at(labels, {json_string(requirement, {"key"})});
  const Json& values = json_array(requirement, {"values"});
  const bool is_listed = std::find(values.begin(), values.end(), label) != values.end();
  const std::string operation = json_string(requirement, {"operator"});
  if (operation == "In") return is_listed;
  if (operation == "NotIn") return !is_listed;
  if (operation == "DoesNotExist") return label.is_null();
  return !label.is_null();
}

bool tolerates(const Json& pod_spec, const Json& taint) {
  const Json& tolerations = json_array(pod_spec, {"tolerations"});
  return std::any_of(tolerations.begin(), tolerations.end(), [&](const Json& toleration) {
    const auto is_empty_or_same = [&](const char* field) {
      const std::string text = json_string(toleration, {field});
      return text.empty() || text == json_string(taint, {field});
    };
    const bool value_matches = json_string(toleration, {"operator"}) == "Exists" ||
                               json_string(toleration, {"value"}) == json_string(taint, {"value"});
    return is_empty_or_same("key") && is_empty_or_same("effect") && value_matches;
  });
}

bool selects_node(const Json& pod_spec, const Json& node) {
  const Json& labels = json_object(node, {"metadata", "labels"});
  for (const auto& [key, value] : json_object(pod_spec, {"nodeSelector"}).items()) {
    if (json_at(labels, {key}) != value) return false;
  }
  const Json fields = {{"metadata.name", json_string(node, {"metadata", "name"})}};
  const auto matches = [&](const Json& term) {
    return meets_all_requirements(labels, json_array(term, {"matchExpressions"})) &&
           meets_all_requirements(fields, json_array(term, {"matchFields"}));
  };
  const Json& terms = json_array(
      pod_spec, {"affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms"});
  return terms.empty() || std::any_of(terms.begin(), terms.end(), matches);
}

}  // namespace whichrank::jobs
