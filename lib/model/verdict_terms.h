#pragma once

#include <array>
#include <string_view>

// The fixed words of a verdict, which rules use too.

namespace whichrank {

// Who must act.
enum class Owner { code, config, node, fabric, unknown };
enum class Certainty { proven, likely, unknown };
enum class CauseStatus { confirmed, possible, ruled_out };

// In the order of their enumerations.
inline constexpr auto kOwnerNames = std::to_array<std::string_view>({"code", "config", "node", "fabric", "unknown"});
inline constexpr auto kCertaintyNames = std::to_array<std::string_view>({"proven", "likely", "unknown"});
inline constexpr auto kCauseStatusNames = std::to_array<std::string_view>({"confirmed", "possible", "ruled-out"});

inline std::string_view to_string(Owner owner) { return kOwnerNames.at(static_cast<std::size_t>(owner)); }
inline std::string_view to_string(Certainty certainty) {
  return kCertaintyNames.at(static_cast<std::size_t>(certainty));
}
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

}  // namespace reasons
}  // namespace whichrank
