#pragma once

#include <unistd.h>

#include <optional>

#include "lib/base/file.h"
#include "lib/model/activity.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {

template <typename T>
bool read_at(const Descriptor& file, std::size_t offset, T* items, std::size_t count = 1) {
  const std::size_t bytes = count * sizeof(T);
  return ::pread(file.get(), items, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

// Fibonacci hashing: near numbers get far ones.
inline std::uint64_t scatter(std::uint64_t number) { return number * 0x9e3779b97f4a7c15; }

// A counter, cut to what a report may hold.
inline std::int64_t bounded(std::uint64_t number) {
  return static_cast<std::int64_t>(number % (std::uint64_t{1} << 40));
}

// How far a GPU has got in one communicator: it has reached each launch up to this one, and not the next.
struct GpuPosition {
  std::uint64_t launch = 0;
  std::uint64_t collectives = 0;  // in those launches

  bool operator==(const GpuPosition&) const = default;
};

// Reads one communicator's rings, each only when it is needed. The rank may have gone on since `counts` was read, and
// what it has overwritten by now is left out.
class CounterRings {
 public:
  CounterRings(const Descriptor& file, std::size_t place, const counter_file::Communicator& counts)
      : file_(file), place_(place), counts_(counts) {}

  // Empty if markers do not tell. They must have been read before `counts`.
  std::optional<GpuPosition> gpu_position(const counter_file::Markers& markers) const;
  // Fills `recent`, `unlisted` and `bytes`, around the collective that the GPU has reached.
  void add_collectives(CommunicatorCount& count, std::uint64_t reached) const;
  // Fills what the markers say of `peers`, which is in the file's order. False if the ring does not go back that far.
  bool add_transfers(std::vector<PeerCount>& peers, std::uint64_t reached_launch) const;
  std::optional<counter_file::Times> times() const;

 private:
  // Returns the communicator's counts as they are after the ring was read.
  template <typename Ring>
  std::optional<counter_file::Communicator> read(std::size_t offset, Ring& ring) const;

  const Descriptor& file_;
  std::size_t place_;
  const counter_file::Communicator& counts_;
};

}  // namespace whichrank::host
