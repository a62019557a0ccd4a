#pragma once

namespace whichrank {

// The preflight's, when it blocks a pod. Users' failure policies match on them.
inline constexpr int kExitNodeFault = 91;
inline constexpr int kExitJobFault = 92;

}  // namespace whichrank
