#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "lib/model/activity.h"
#include "lib/model/verdict.h"
#include "lib/waits/from_counters.h"

namespace whichrank::stall {

// One pod's last Activity, placed on the reader's clock.
class ReportedActivity {
 public:
  void set(Activity activity, SteadyTime received_at);

  const Activity& activity() const { return activity_; }
  SteadyTime at() const { return at_; }

 private:
  Activity activity_;
  SteadyTime at_;
  std::deque<Seconds> delays_;  // the clocks' offset, plus each report's time on its way
};

struct PodActivity {
  const ReportedActivity* reported = nullptr;  // null for a pod that runs and has not been heard of late
  std::string_view pod;
  std::string_view node;
  // Set for a pod whose report is overdue, although nothing says that it has ended.
  struct Silence {
    const ReportedActivity* last = nullptr;  // its last report with ranks, if there was one
    SteadyTime heard_at;
    WallTime heard_at_wall;
  };
  std::optional<Silence> silence;
};

// The ranks of a job, joined by their communicators. It points into the pods' activities.
struct JobRanks {
  explicit JobRanks(std::span<const PodActivity> pods);

  struct Rank {
    const RankActivity* seen = nullptr;
    const PodActivity* pod = nullptr;
    std::optional<int> number;  // global

    const Stack* stack() const { return seen->stack ? &*seen->stack : nullptr; }
    SteadyTime at() const { return pod->reported->at(); }
    const Activity& activity() const { return pod->reported->activity(); }
    bool is_in_state(Stack::State state) const { return stack() != nullptr && stack()->state == state; }
    // When its pod's counters last moved; empty without any.
    std::optional<SteadyTime> counted_at() const;
    // When its own last did.
    std::optional<SteadyTime> stopped_at() const {
      return seen->still_for > 0s ? at() - seen->still_for : counted_at();
    }
    // Its counters do not move, so they can be compared.
    bool is_still() const {
      return !seen->has_just_queued &&
             (seen->still_for > 0s || seen->has_exited || activity().is_overdue || !counted_at());
    }
    // Since when its stack is known to be as it is. It must have one.
    SteadyTime stack_since() const { return at() - stack()->age - stack()->unchanged_for; }
    Culprit who() const { return {number, std::string(pod->pod), std::string(pod->node)}; }
  };
  using Member = waits::CountedMember;  // its `rank` is an index of `ranks`

  // Also for a rank of a silent pod's last report.
  std::optional<int> number_of(const RankActivity& rank) const;

  std::vector<Rank> ranks;                         // of the pods that were heard
  std::vector<std::vector<Member>> communicators;  // those that a live process has open, each by its own ranks
  std::vector<const PodActivity*> silent_pods;
  std::vector<const PodActivity*> unheard_pods;  // not silent: nothing is known of them
  bool has_pod_without_ranks = false;
  int unseen_ranks = 0;        // members of the largest communicator that no report has
  bool has_every_rank = true;  // every pod was heard, and no rank is unseen
  bool is_complete = true;     // and every communicator is whole, and none was dropped
  bool has_stepped = false;

 private:
  std::optional<std::int64_t> numbering_communicator_;  // empty if the ranks' environments number them
};

}  // namespace whichrank::stall
