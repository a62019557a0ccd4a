#pragma once

#include <deque>
#include <span>
#include <unordered_map>

#include "lib/model/activity.h"
#include "lib/model/verdict.h"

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
    Culprit who() const { return {number, std::string(pod->pod), std::string(pod->node)}; }
  };
  struct Member {
    int rank = 0;  // a place in `ranks`
    const CommunicatorCount* count = nullptr;
  };

  std::vector<Rank> ranks;
  std::vector<std::vector<Member>> communicators;  // those that a live process has open, each by its own ranks
  bool is_complete = true;                         // every pod was heard, and every member of every communicator
  bool has_stepped = false;
};

}  // namespace whichrank::stall
