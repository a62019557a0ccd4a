#pragma once

#include "lib/model/activity.h"

namespace whichrank::op {

// The one rank of a simulated pod, as its counters and its stack show it.
struct SimulatedRank {
  enum class Doing { training, waiting, loading, saving, other_call, exited };
  static constexpr Seconds kPatience = 1.5s;

  int rank = 0;
  int size = 0;
  Doing doing = Doing::training;
  std::int64_t queued = 0;
  std::string recent;  // as in CommunicatorCount
  std::optional<SteadyTime> moved_at;
  SteadyTime stopped_at;

  void call(const char* kind, SteadyTime now) {
    ++queued;
    recent = (recent + kind).substr(recent.size() >= 32 ? 2 : 0);
    moved_at = now;
  }
  void step(SteadyTime now) {
    if (doing != Doing::waiting) call("4a", now);
    moved_at = now;
    doing = Doing::training;
  }
  void stop(Doing what, SteadyTime now) {
    doing = what;
    stopped_at = now;
    if (what == Doing::waiting) call("4a", now);
    if (what == Doing::other_call) call("1b", now);
  }
  bool is_overdue(SteadyTime now) const { return moved_at && now - *moved_at > kPatience; }

  Stack stack(SteadyTime now) const {
    const bool waits = doing == Doing::waiting || doing == Doing::other_call;
    std::string place = doing == Doing::saving ? "save (train.py:70)" : "load_batch (data.py:41)";
    if (waits) place = doing == Doing::waiting ? "main (train.py:30)" : "log_loss (train.py:55)";
    return {.state = waits ? Stack::State::waiting : Stack::State::busy,
            .key = place,
            .place = place,
            .frames = {place},
            .call = !waits                    ? ""
                    : doing == Doing::waiting ? "all_reduce"
                                              : "reduce",
            .is_settled = true,
            .unchanged_for = now - stopped_at};
  }

  Activity activity(bool with_counters, bool with_stack, const Now& now) const {
    Activity seen{.at = now.wall, .sent_at = now.wall};
    RankActivity own{.pid = 100, .rank = rank, .has_exited = doing == Doing::exited};
    if (with_counters && moved_at) {
      own.communicators = {{.id = 1, .rank = rank, .size = size, .queued = queued, .recent = recent}};
      seen.has_stepped = true;
      seen.still_for = now.steady - *moved_at;
      seen.is_overdue = is_overdue(now.steady);
    }
    const bool stands_still = doing != Doing::training && doing != Doing::exited && is_overdue(now.steady);
    if (with_stack && stands_still) own.stack = stack(now.steady);
    if (!own.communicators.empty() || !own.has_exited) seen.ranks.push_back(std::move(own));
    return seen;
  }
};

}  // namespace whichrank::op
