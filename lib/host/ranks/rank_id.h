#pragma once

#include <cstdint>

// A rank goes by its pid. But each container of a pod numbers its processes from 1, so a pid may be taken. The later
// rank then has a tag above the pid's bits, which the readers of its counters and of its stacks both derive from the
// inode of its counter file.
namespace whichrank::host {

inline constexpr int kPidBits = 22;  // Linux has no larger pid

inline int tagged_id(int pid, std::uint64_t inode) {
  constexpr std::uint64_t kTags = 511;
  return pid | static_cast<int>(1 + inode % kTags) << kPidBits;
}

inline int pid_in(int id) { return id & ((1 << kPidBits) - 1); }

}  // namespace whichrank::host
