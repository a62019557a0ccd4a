#pragma once

#include <deque>
#include <optional>

#include "lib/base/clock.h"

namespace whichrank::stall {

// A rank whose counters move this long after another's last did has gone on without it.
inline constexpr Seconds kLeftBehindAfter = 1s;

struct PaceThresholds {
  Seconds least{};                // the patience is never shorter
  double margin = 1;              // times the usual gap
  Seconds jitter{};               // added to that
  std::size_t window = 0;         // how many gaps are kept
  Seconds least_while_unknown{};  // until two gaps are known
  // For a sign that comes in bursts, many times a step. Only its long gaps are kept, and they count only while they
  // fill the window and are the job's habit.
  bool comes_in_bursts = false;
};

// Learns how long one sign of a job's progress may stay away: a margin over the second-longest of its recent gaps. So
// a job with long steps is not taken for hung, and one checkpoint does not delay the next hang's verdict.
class Pace {
 public:
  static constexpr PaceThresholds kNcclCalls{.least = 1.5s, .margin = 1.5, .window = 3, .comes_in_bursts = true};
  // Standstills that only stacks show. A stack has already taken its time to settle.
  static constexpr PaceThresholds kStacks{.margin = 1.5, .window = 3, .comes_in_bursts = true};
  static constexpr PaceThresholds kPrintedSteps{
      .least = 2.5s, .margin = 2, .jitter = 250ms, .window = 32, .least_while_unknown = 10s};

  explicit Pace(const PaceThresholds& thresholds) : thresholds_(thresholds) {}

  // What the time since the last sign was.
  enum class Gap {
    usual,
    stall,    // is learned only once stalls are frequent
    unknown,  // the sign is from a backlog
  };
  void see(SteadyTime now, Gap gap = Gap::usual);
  std::optional<SteadyTime> last_seen() const { return last_seen_; }
  // When the next sign is overdue. Empty before the first.
  std::optional<SteadyTime> deadline() const;

  // For a caller that sees gaps, and not signs.
  void learn_gap(SteadyTime began, SteadyTime ended);
  // How long a gap that begins at `began` may last.
  Seconds patience(SteadyTime began) const;

 private:
  struct Span {
    SteadyTime began;
    SteadyTime ended;
  };

  bool is_frequent_stall(SteadyTime now);
  bool is_habit(SteadyTime began) const;
  Seconds usual_gap() const;

  PaceThresholds thresholds_;
  std::optional<SteadyTime> last_seen_;
  Seconds patience_{};  // for the gap that began at last_seen_
  std::deque<Span> gaps_;
  std::deque<SteadyTime> rare_stalls_;
};

}  // namespace whichrank::stall
