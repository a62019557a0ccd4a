#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

namespace whichrank {

// The latest output of one pipe, in memory that the relay shares with the watcher. The relay overwrites the oldest
// bytes, so it never waits for the watcher.
struct OutputRing {
  static constexpr std::size_t kSize = 16 << 20;
  static constexpr std::size_t kLargestCopy = 1 << 20;  // this much after `copied` may be half overwritten

  std::atomic<std::uint64_t> copied;     // byte N is at bytes[N % kSize]
  std::atomic<std::uint64_t> delivered;  // of those, how many have reached the job's reader
  char bytes[kSize];
};

}  // namespace whichrank
