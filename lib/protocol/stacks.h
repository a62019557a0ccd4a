#pragma once

#include "lib/model/activity.h"

namespace whichrank::protocol {

// A sidecar asks its node's agent where its pod's ranks are. The reply is an Activity.
inline constexpr const char* kStacksPath = "/v1/stacks";

Json to_json(const StackQuery& query);
StackQuery stack_query_from_json(const Json& json);

}  // namespace whichrank::protocol
