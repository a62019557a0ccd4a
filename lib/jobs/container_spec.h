#pragma once

#include <string>

#include "lib/base/json.h"

// Writes parts of a container's spec.
namespace whichrank::jobs {

// An entry of `env` or `volumes`, with only its name.
Json named(const std::string& name);

// Adds a variable, unless `value` is empty.
void set(Json& container, const char* name, const std::string& value);

Json mount(const char* volume, const char* path, bool read_only);

// The image's user is not in the spec. Added capabilities work only for root, so a job that has them is root.
bool relies_on_root(const Json& pod, const Json& main);

// Fills in the sidecar's securityContext.
// The job's own user, so that its files can be read, unless that is root.
void drop_privileges(const Json& pod, const Json& main, Json& context);

}  // namespace whichrank::jobs
