#pragma once

#include "operator/nodes/node_health.h"

// NodeHealth as the value of the Node's annotation.
namespace whichrank::op {

Json to_json(const NodeHealth& health);

// Never fails: what cannot be read is left out.
NodeHealth node_health_from_json(const Json& json);

}  // namespace whichrank::op
