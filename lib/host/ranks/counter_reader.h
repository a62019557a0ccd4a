#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>

#include "lib/base/file.h"
#include "lib/host/ranks/arrival_log.h"
#include "lib/host/ranks/counter_handover.h"
#include "lib/host/ranks/counter_rings.h"
#include "lib/model/activity.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {

// Reads the files that the NCCL profiler plugin counts into. A job can write anything there, or shorten the files, so
// they are copied and never mapped.
class CounterReader {
 public:
  explicit CounterReader(std::string folder) : folder_(std::move(folder)), handover_(folder_) {}

  // Arrivals are drawn from the last steps before `at`, and from at least `span`, so that pods that report at different
  // times have some in common.
  struct Timing {
    WallTime at;
    Seconds span;
  };

  // Whether each rank has moved since the last poll, by pid. With stream markers only its GPU's progress counts, since
  // a CPU can queue far ahead of a GPU that is stuck. A rank that has just exited is listed once more if it moved.
  std::map<int, bool> poll();

  // As of the last poll. Ranks in `still_pids` and those that have exited come with all communicators and their last
  // calls, and the others with a few.
  std::vector<RankActivity> ranks(const std::set<int>& still_pids, std::optional<Timing> timing) const;
  // Whether a still rank's report lacks a communicator that it has open.
  bool is_truncated() const;

  bool has_ranks() const;
  // The `caller` and `mask_address` of each live process, by pid.
  std::map<int, StackQuery::Rank> callers() const;
  // Grows when a process comes or goes.
  std::uint64_t generation() const { return generation_; }
  // Why the plugin, though loaded, does not count; or empty.
  std::string shortfall() const;

 private:
  struct Tracked {
    counter_file::Communicator counts{};
    counter_file::Markers markers{};
    std::optional<GpuPosition> position;
    std::uint64_t used_in_poll = 0;
    std::uint64_t resumed_in_poll = 0;  // it last got a call after its GPU had reached all the others
    ArrivalLog arrivals;
  };
  struct Process {
    Descriptor file;
    counter_file::Pointer pointer{};
    Descriptor sealed_memory{-1};  // where the counters are, if the file points there
    counter_file::Header header{};
    int id = 0;  // see rank_id.h
    bool is_alive = false;
    std::uint64_t empty_polls = 0;
    std::vector<Tracked> communicators;

    const Descriptor& counters() const { return sealed_memory ? sealed_memory : file; }
    bool has_rings() const { return header.magic == counter_file::kMagic; }
  };

  void open_new_files();
  void take_handed_files();
  static void follow_pointer(Process& process);
  int id_for(const Process& process, int pid) const;
  bool read(Process& process);
  bool read_communicators(Process& process) const;
  bool has_just_queued(const Process& process) const;
  static std::vector<std::size_t> places_by_use(const Process& process);
  static CommunicatorCount count_of(const Process& process, std::size_t place, bool is_full);

  const std::string folder_;
  CounterHandover handover_;
  std::vector<Process> processes_;  // by the file's number
  std::uint64_t polls_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace whichrank::host
