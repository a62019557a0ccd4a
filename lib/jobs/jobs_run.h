#pragma once

#include <chrono>
#include <map>
#include <string>

#include "lib/base/clock.h"

// How many jobs a node has run, against which its failures are measured.
namespace whichrank::jobs {

// The part that is stored on the Node.
struct JobsRun {
  std::map<std::chrono::sys_days, std::int64_t> by_day;
  std::optional<WallTime> counted_until;  // each job that came to the node by then is in `by_day`

  bool operator==(const JobsRun&) const = default;

  // In whole days. Empty if nothing has been counted yet.
  std::optional<std::int64_t> since(WallTime time) const;
};

// The jobs that one replica has seen on one node. Every replica keeps it, so a change of leader loses no job, and
// `counted_until` keeps any from being counted twice.
class JobArrivals {
 public:
  // Each count is a write to the Node, so it is made no more often than this.
  static constexpr Seconds kCountInterval = 10min;

  void see(std::uint64_t job, WallTime arrived_at, WallTime now);
  // Adds the jobs that `stored` lacks, if a count is due.
  void count_into(JobsRun& stored, WallTime now) const;

 private:
  struct Arrival {
    WallTime at;
    WallTime last_seen;
  };

  std::map<std::uint64_t, Arrival> jobs_;
  WallTime newest_;
  WallTime swept_at_;
};

}  // namespace whichrank::jobs
