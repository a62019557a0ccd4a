#pragma once

// A rule's weight orders failures by cause and effect: the heaviest leads the verdict. These are the bands.
namespace whichrank::diagnosis {

inline constexpr int kLeastWeight = 1;
// What a follow-on weighs if neither it nor its reason says.
inline constexpr int kFollowOnWeight = 20;
// Below this a message says only that a process ended, and not that it had waited.
inline constexpr int kGaveUpWeight = 25;
// Below this a message is not worth quoting beside a timeout or anything heavier.
inline constexpr int kQuotedWeight = 28;
// That of a timeout or a lost peer: what a victim prints.
inline constexpr int kWaitingWeight = 30;
// From here on the process that printed it failed by itself.
inline constexpr int kOwnFaultWeight = 55;
// From here on a failure cannot be the result of another.
inline constexpr int kRootWeight = 80;
// From here on a fault of the node strikes every pod on it.
inline constexpr int kNodeFaultWeight = 86;
inline constexpr int kMostWeight = 100;

}  // namespace whichrank::diagnosis
