#pragma once

#include "lib/base/json.h"

namespace whichrank::op {

// The body for Slack's incoming webhooks: `text` for people, and the object itself as `diagnosis` for programs.
Json chat_message(const Json& diagnosis_object);

}  // namespace whichrank::op
