#pragma once

#include "lib/jobs/node_health.h"

// NodeHealth as the value of the Node's annotation.
namespace whichrank::jobs {

Json to_json(const NodeHealth& health);

// Never fails: what cannot be read is left out.
NodeHealth node_health_from_json(const Json& json);

}  // namespace whichrank::jobs
