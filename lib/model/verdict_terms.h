#pragma once

#include <array>
#include <string_view>

#include "lib/model/certainty.h"

// The fixed words of a verdict, which rules use too.

namespace whichrank {

// Who must act.
enum class Owner { code, config, node, fabric, unknown };
enum class VerdictKind {
  failure,   // a process, a pod or a collective failed
  stall,     // the job has stood still beyond its alarm, or cannot start
  pause,     // it stands still, and may yet go on, as after a checkpoint
  slowdown,  // it moves
};
enum class CauseStatus { confirmed, possible, ruled_out };

// In the order of their enumerations.
inline constexpr auto kOwnerNames = std::to_array<std::string_view>({"code", "config", "node", "fabric", "unknown"});
inline constexpr auto kVerdictKindNames = std::to_array<std::string_view>({"failure", "stall", "pause", "slowdown"});
inline constexpr auto kCauseStatusNames = std::to_array<std::string_view>({"confirmed", "possible", "ruled-out"});

inline std::string_view to_string(Owner owner) { return kOwnerNames.at(static_cast<std::size_t>(owner)); }
inline std::string_view to_string(VerdictKind kind) { return kVerdictKindNames.at(static_cast<std::size_t>(kind)); }
inline std::string_view to_string(CauseStatus status) { return kCauseStatusNames.at(static_cast<std::size_t>(status)); }

// Reasons are strings, because users' rules may add to them. These are the ones that the code knows by name.
namespace reasons {

inline constexpr const char* kNone = "None";
inline constexpr const char* kCollectiveTimeout = "CollectiveTimeout";
inline constexpr const char* kCollectiveStalled = "CollectiveStalled";
inline constexpr const char* kCollectiveMismatch = "CollectiveMismatch";
inline constexpr const char* kWatchdogHang = "WatchdogHang";
inline constexpr const char* kPeerLost = "PeerLost";
inline constexpr const char* kRendezvousFailed = "RendezvousFailed";
inline constexpr const char* kProcessKilled = "ProcessKilled";
inline constexpr const char* kProcessCrashed = "ProcessCrashed";
inline constexpr const char* kUnrecognized = "Unrecognized";
inline constexpr const char* kPreflightFailed = "PreflightFailed";
inline constexpr const char* kPeerPending = "PeerPending";
inline constexpr const char* kPeerSilent = "PeerSilent";
inline constexpr const char* kGpusIdle = "GpusIdle";
inline constexpr const char* kLossNaN = "LossNaN";
inline constexpr const char* kStraggler = "Straggler";

}  // namespace reasons
}  // namespace whichrank
