#pragma once

#include <cstdint>

#include "lib/model/counter_file.h"

namespace whichrank::profiler {

// What NCCL holds for an event, and gives back as the parent of later ones. It is a number and never an address, so
// nothing is allocated and a late event finds nothing freed.
struct Handle {
  enum Kind : std::uint8_t { kNone, kGroup, kNestedGroup, kCaptured, kCollective, kLaunch, kKernel };
  static constexpr unsigned kKindBits = 3;
  static constexpr unsigned kPlaceBits = 7;
  static_assert(counter_file::kCommunicators == 1U << kPlaceBits);

  Kind kind = kNone;
  unsigned place = 0;
  std::uint64_t number = 0;  // of the group, the launch or the collective, from 1

  static Handle from(const void* pointer) {
    const auto bits = reinterpret_cast<std::uintptr_t>(pointer);
    return {static_cast<Kind>(bits % (1U << kKindBits)),
            static_cast<unsigned>((bits >> kKindBits) % (1U << kPlaceBits)), bits >> (kKindBits + kPlaceBits)};
  }
  void* pointer() const { return reinterpret_cast<void*>((number << kPlaceBits | place) << kKindBits | kind); }
};

// Writes one communicator's events into the file.
class Counter {
 public:
  Counter(counter_file::File& file, unsigned place)
      : file_(file), place_(place), counts_(file.communicators[place]), rings_(file.rings[place]) {}

  // For calls that are known only by their launch: all before NCCL 2.28, and a graph's replays.
  void identify(std::uint64_t id, int rank);
  void expect_next_sequence(counter_file::Call call, std::uint64_t sequence);
  Handle count_collective(counter_file::Collective collective);
  void count_transfer(counter_file::Call call, int peer_rank, std::uint64_t launch, std::uint64_t bytes);

  // For calls of the API. A group's first call begins a launch, as does each call that has no group.
  Handle note_capture();
  void join_launch(Handle group, void* stream);
  Handle call_collective(counter_file::Collective collective);
  Handle call_transfer(counter_file::Call call);

  // For what NCCL launches for them. `parent` is the call's handle.
  Handle launch_collective(Handle parent, counter_file::Collective collective, std::uint64_t sequence);
  Handle launch_transfer(Handle parent, counter_file::Call call, int peer_rank, std::uint64_t bytes);

  // Each channel of a kernel is reported, on the proxy thread. The first to start counts, and the first to stop.
  Handle start_kernel(std::uint64_t collective);
  void stop_kernel(std::uint64_t collective);

 private:
  counter_file::Launch& launch_entry(std::uint64_t number) {
    return rings_.launches[number % counter_file::kRingLaunches];
  }
  void close_launch();

  counter_file::File& file_;
  unsigned place_;
  counter_file::Communicator& counts_;
  counter_file::Rings& rings_;
};

}  // namespace whichrank::profiler
