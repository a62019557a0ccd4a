#include "cli/cluster/objects.h"

#include <fmt/core.h>

#include "lib/base/text.h"
#include "lib/jobs/resources.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

std::int64_t gpus_among(const Json& resources) {
  const Json as_container = {{"resources", {{"limits", resources}}}};
  return static_cast<std::int64_t>(jobs::gpus_of(as_container));
}

}  // namespace

std::string name_of(const Json& object) { return printable(json_string(object, {"metadata", "name"})); }

const Json& condition_of(const Json& object, std::string_view type) {
  static const Json none;
  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    if (json_string(condition, {"type"}) == type) return condition;
  }
  return none;
}

bool is_ready(const Json& object) { return json_string(condition_of(object, "Ready"), {"status"}) == "True"; }

const Json& sidecar_of(const Json& pod) {
  static const Json none;
  for (const char* list : {"initContainers", "containers"}) {
    for (const Json& container : json_array(pod, {"spec", list})) {
      if (json_string(container, {"name"}) == names::kSidecarContainer) return container;
    }
  }
  return none;
}

std::string container_trouble(const Json& pod) {
  constexpr std::size_t kLongestMessage = 400;
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& status : json_array(pod, {"status", list})) {
      const std::string name = json_string(status, {"name"});
      const std::string waiting = json_string(status, {"state", "waiting", "reason"});
      const Json& end = json_at(status, {waiting == "CrashLoopBackOff" ? "lastState" : "state", "terminated"});
      if (const std::int64_t code = json_int(end, {"exitCode"}); code != 0) {
        const std::string message = json_string(end, {"message"}, json_string(end, {"reason"}));
        return fmt::format("container {} ended with exit code {}: {}", name, code,
                           shorten(trim(message), kLongestMessage));
      }
      if (waiting.empty() || waiting == "PodInitializing" || waiting == "ContainerCreating") continue;
      return fmt::format("container {}, of image {}, is in {}: {}", name, json_string(status, {"image"}), waiting,
                         shorten(json_string(status, {"state", "waiting", "message"}), kLongestMessage));
    }
  }
  return "";
}

std::int64_t gpus_on(const Json& node) { return gpus_among(json_object(node, {"status", "capacity"})); }

std::int64_t allocatable_gpus_on(const Json& node) {
  // As in the API, `allocatable` defaults to the capacity.
  const Json& allocatable = json_at(node, {"status", "allocatable"});
  return allocatable.is_object() ? gpus_among(allocatable) : gpus_on(node);
}

}  // namespace whichrank::cli
