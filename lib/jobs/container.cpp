#include "lib/jobs/container.h"

#include <algorithm>

namespace whichrank::jobs {
namespace {

const Json kNone;

}  // namespace

const Json& variable_of(const Json& container, std::string_view name) {
  const Json* found = &kNone;
  for (const Json& variable : json_array(container, {"env"})) {
    if (json_at(variable, {"name"}).is_string() && variable["name"].get_ref<const std::string&>() == name)
      found = &variable;
  }
  return *found;
}

Json variables_needed(const Json& container, const std::vector<std::string>& names, std::string texts) {
  const Json& variables = json_array(container, {"env"});
  Json needed = Json::array();
  // A variable can refer only to earlier ones.
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    const std::string name = json_string(*variable, {"name"});
    const bool named = std::find(names.begin(), names.end(), name) != names.end();
    if (!named && texts.find("$(" + name + ")") == std::string::npos) continue;
    texts += json_string(*variable, {"value"});
    needed.insert(needed.begin(), *variable);
  }
  return needed;
}

std::optional<std::int64_t> security_id(const Json& pod, const Json& container, std::string_view key) {
  const auto id = json_int(container, {"securityContext", key}, json_int(pod, {"spec", "securityContext", key}, -1));
  if (id < 0) return std::nullopt;
  return id;
}

bool all_containers(const Json& pod, const std::function<bool(const Json&)>& test) {
  const Json& containers = json_array(pod, {"spec", "containers"});
  return std::all_of(containers.begin(), containers.end(), test);
}

bool command_mentions(const Json& container, std::string_view text) {
  for (const char* list : {"command", "args"}) {
    for (const Json& word : json_array(container, {list})) {
      if (json_string(word, {}).find(text) != std::string::npos) return true;
    }
  }
  return false;
}

bool is_within(std::string_view path, std::string_view folder) {
  while (folder.ends_with('/')) folder.remove_suffix(1);
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

const Json& mount_holding(const Json& container, std::string_view path) {
  const Json* innermost = &kNone;
  for (const Json& mount : json_array(container, {"volumeMounts"})) {
    const std::string at = json_string(mount, {"mountPath"});
    if (is_within(path, at) && at.size() > json_string(*innermost, {"mountPath"}).size()) innermost = &mount;
  }
  return *innermost;
}

}  // namespace whichrank::jobs
