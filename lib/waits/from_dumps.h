#pragma once

#include <set>
#include <unordered_map>

#include "lib/model/digest.h"
#include "lib/waits/mismatch.h"

namespace whichrank::waits {

using Dumps = std::map<int, const FlightRecord*>;  // by rank
using ProcessGroups = std::unordered_map<std::string_view, const ProcessGroup*>;

// The group of the oldest unfinished operation, which is all that the rank's GPU can be in. Null if there is none.
const GroupProgress* head_of(const FlightRecord& dump);

// "ALLGATHER" for "_all_gather_base", so that dumps and logs agree.
std::string canonical_name(std::string_view operation);

// The `unresponsive` were asked for a dump, and gave none. The `waiting` did so by their dumps or their logs.
// Each rank's groups are in the order of its dump's.
Positions positions_from_dumps(const Dumps& dumps, const ProcessGroups& groups, const std::set<int>& unresponsive,
                               const RankSet& waiting);

// Empty if all dumps agree.
Claims claims_from_dumps(const Dumps& dumps);

}  // namespace whichrank::waits
