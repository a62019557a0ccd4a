#pragma once

#include <deque>
#include <optional>

#include "lib/model/activity.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {

// When one rank came to the collectives that begin its last steps, in one communicator.
class ArrivalLog {
 public:
  // Takes the calls that are new since the last time.
  void add(const counter_file::Communicator& counts, const counter_file::Times& times, bool has_kernels);
  bool empty() const { return arrivals_.empty(); }
  void clear() { arrivals_ = {}; }

  // From the last steps before `at`, and from at least `span`. `synchronised_ns` is when the rank last made a call that
  // waits for all ranks. Without such calls ranks drift apart though none is slow, so there is nothing to report.
  std::optional<Arrivals> report(WallTime at, Seconds span, std::uint64_t synchronised_ns) const;

 private:
  struct Arrival {
    std::int64_t call = 0;
    std::uint64_t queued_ns = 0;
    std::uint64_t started_ns = 0;
    std::uint64_t gap_ns : 63 = 0;  // since the call before
    // Its CPU ran ahead of its GPU, and no kernel event tells when the GPU came.
    std::uint64_t is_ahead : 1 = 0;
  };

  std::uint64_t usual_gap_ns(std::uint64_t now_ns) const;

  std::uint64_t timed_ = 0;  // calls whose times have been read
  std::uint64_t last_ns_ = 0;
  std::deque<Arrival> arrivals_;
};

}  // namespace whichrank::host
