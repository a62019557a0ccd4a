#pragma once

#include <deque>
#include <map>
#include <string>

#include "lib/base/file.h"
#include "lib/model/activity.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {

// Reads the files that the NCCL profiler plugin counts into. A job can write anything there, or shorten the files, so
// they are copied and never mapped.
class CounterReader {
 public:
  explicit CounterReader(std::string folder) : folder_(std::move(folder)) {}

  // Returns whether any rank has made a call since the last poll.
  bool poll();

  // As of the last poll. A moving job's arrivals matter, and a still one's last calls. Arrivals are drawn from the
  // last steps, and from at least `span`, so that pods that report at different times have some in common.
  std::vector<RankActivity> moving_ranks(WallTime at, Seconds span) const;
  std::vector<RankActivity> still_ranks() const;
  // Whether still_ranks() lacks a communicator that some rank has open.
  bool is_truncated() const;

  bool has_ranks() const;
  // Of the thread that last called NCCL, by process.
  std::map<int, std::uint64_t> callers() const;
  // Grows when a process comes or goes.
  std::uint64_t generation() const { return generation_; }
  // Why the plugin, though loaded, does not count; or empty.
  std::string shortfall() const;

 private:
  struct Arrival {
    std::int64_t call = 0;
    std::uint64_t queued_ns = 0;
    std::uint64_t started_ns = 0;
    std::uint64_t gap_ns = 0;  // since the call before
  };
  struct Tracked {
    counter_file::Communicator counts{};
    std::uint64_t used_in_poll = 0;
    std::uint64_t timed = 0;  // calls whose times have been read
    std::uint64_t last_ns = 0;
    std::deque<Arrival> arrivals;
  };
  struct Process {
    Descriptor file;
    counter_file::Pointer pointer{};
    Descriptor sealed_memory{-1};  // where the counters are, if the file points there
    counter_file::Header header{};
    bool is_alive = false;
    std::uint64_t empty_polls = 0;
    std::vector<Tracked> communicators;

    const Descriptor& counters() const { return sealed_memory ? sealed_memory : file; }
  };

  void open_new_files();
  static void follow_pointer(Process& process);
  bool read(Process& process);
  void read_times(const Process& process, std::size_t place, Tracked& tracked) const;
  template <typename Fill>
  std::vector<RankActivity> ranks(std::size_t most_communicators, const Fill& fill) const;

  const std::string folder_;
  std::vector<Process> processes_;  // by the file's number
  std::uint64_t polls_ = 0;
  std::uint64_t generation_ = 0;
};

}  // namespace whichrank::host
