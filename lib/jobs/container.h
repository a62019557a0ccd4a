#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

// Questions about one container of a pod's spec.
namespace whichrank::jobs {

// The entry of `env` that is in force; null if there is none.
const Json& variable_of(const Json& container, std::string_view name);

// The entries of `env` with these names, and those that they or `texts` refer to as $(NAME), in their order.
Json variables_needed(const Json& container, const std::vector<std::string>& names, std::string texts);

// `runAsUser` or `runAsGroup`, the container's own or else its pod's; nothing if that is left to the image.
std::optional<std::int64_t> security_id(const Json& pod, const Json& container, std::string_view key);

// Whether `test` holds for each of the pod's own containers, init containers aside.
bool all_containers(const Json& pod, const std::function<bool(const Json&)>& test);

// Whether `text` is in the container's command or arguments.
bool command_mentions(const Json& container, std::string_view text);

bool is_within(std::string_view path, std::string_view folder);

// The innermost mount that holds `path`; null if the path is in the container's own file system.
const Json& mount_holding(const Json& container, std::string_view path);

}  // namespace whichrank::jobs
