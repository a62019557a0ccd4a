#pragma once

#include "lib/stall/lags.h"

namespace whichrank::stall {

using waits::Call;

// Why a job, or a part of it, does not move. lib/diagnosis/explain puts it into words.
struct Standstill {
  enum class Kind {
    absent,     // the culprits have not made the call that others wait in
    mismatch,   // they made another in its place
    gpu,        // they queued it, and their GPUs have not reached it
    undecided,  // the suspects have not made it, and may only wait for their GPUs, whose progress is not known
    deadlock,   // the culprits wait for each other in one kind of call, or the suspects in several
    link,       // every GPU has started it
    silent,     // the silent pods stopped reporting when the job stopped
    alike,      // no rank stands out
  };
  enum class Scope {
    whole,    // the job has stood still for unusually long
    early,    // it stands still, and has long steps
    partial,  // other ranks go on
  };

  Kind kind = Kind::absent;
  Scope scope = Scope::whole;
  std::vector<int> culprits;  // indices of JobRanks::ranks, in order
  std::vector<int> suspects;
  std::vector<int> waiting;
  Call call;
  Call culprits_call;
  std::int64_t bytes = 0;    // of `call`; 0 if that is not known
  std::vector<int> members;  // of its communicator, if that is known
  std::vector<int> in_call;  // those that wait in `call` itself; empty if that is not known
  SteadyTime since;
  SteadyTime seen_until;
  Stack::Work work = Stack::Work::unknown;  // of the first culprit or suspect
  bool may_be_harmless = false;
  std::vector<const PodActivity*> silent_pods;
  bool blames_silent_pods = false;

  void set_call(AwaitedCall awaited);
  // All that wait by their counters or stacks, but for the culprits and suspects.
  void add_waiting(const JobRanks& job, const Lags& lags);
};

struct JobContext {
  bool may_idle = false;
  std::optional<SteadyTime> printed_at;  // its last progress by other signs than these
  bool prints_evaluation = false;        // that was the progress bar of an evaluation
  Seconds clock_error{};                 // how far the times of different pods may still disagree
  Seconds heartbeat = 5s;                // how often a pod reports when it has no news
};

struct Stillness {
  std::optional<Standstill> standstill;  // empty if the job moves, is idle, or cannot be shown to stand still
  bool is_idle = false;                  // it is seen to wait for requests
};
Stillness find_standstill(const JobRanks& job, const JobContext& context);

// The analyses behind it. `since` is when the counters last moved.
std::optional<Standstill> standstill_by_counters(const JobRanks& job, SteadyTime since);
std::optional<Standstill> standstill_by_cycle(const JobRanks& job, const Lags& lags);
std::optional<Standstill> standstill_by_stacks(const JobRanks& job, const JobContext& context);
// `counted_at` is when the counters last moved, if there are any.
std::optional<Standstill> standstill_by_silence(const JobRanks& job, const JobContext& context,
                                                std::optional<SteadyTime> counted_at);

// Of ranks that others wait for, those to name. Blocked ones come before those that work, which may yet arrive, and
// those before the ones that wait for a file's lock, which they may hold. More than half of the job are named only if
// they are on one line.
std::vector<int> stuck_among(const JobRanks& job, std::vector<int> indices);
// The call that most of these ranks' stacks are in.
Call commonest_call(const JobRanks& job, const std::vector<int>& indices);
// Whether ranks whose stacks have all settled are known to stand still by that.
bool settled_means_still(const JobRanks& job, const JobContext& context);

}  // namespace whichrank::stall
