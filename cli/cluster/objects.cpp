#include "cli/cluster/objects.h"

#include "lib/base/text.h"
#include "lib/jobs/resources.h"

namespace whichrank::cli {

std::string name_of(const Json& object) { return printable(json_string(object, {"metadata", "name"})); }

const Json& condition_of(const Json& object, std::string_view type) {
  static const Json none;
  for (const Json& condition : json_array(object, {"status", "conditions"})) {
    if (json_string(condition, {"type"}) == type) return condition;
  }
  return none;
}

bool is_ready(const Json& object) { return json_string(condition_of(object, "Ready"), {"status"}) == "True"; }

std::int64_t gpus_on(const Json& node) {
  const Json as_container = {{"resources", {{"limits", json_object(node, {"status", "capacity"})}}}};
  return static_cast<std::int64_t>(jobs::gpus_of(as_container));
}

}  // namespace whichrank::cli
