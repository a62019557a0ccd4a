#pragma once

#include <map>

#include "lib/rules/catalogue.h"
#include "lib/stall/lateness.h"
#include "lib/stall/pace.h"
#include "lib/stall/stalls.h"
#include "lib/stall/standstill.h"

namespace whichrank::judge {

// Judges a running job by its pods' activities: whether it stands still, and who is late.
class JobActivity {
 public:
  struct Stall {
    Verdict verdict;
    Seconds held_for{};
    stall::Stalls::Work work = stall::Stalls::Work::other;
    SteadyTime since;         // by its ranks' counters or stacks
    bool is_partial = false;  // other ranks go on
  };

  void update(const diagnosis::Catalogue& catalogue, std::span<const stall::PodActivity> pods,
              const stall::JobContext& context, std::string_view kube_namespace, SteadyTime now);

  const std::optional<Stall>& stall() const { return stall_; }
  const std::optional<stall::Lateness>& lateness() const { return lateness_; }
  const RankMap& map() const { return map_; }
  // Past start-up, some rank's next call is not overdue.
  bool is_moving() const { return is_moving_; }
  // Every pod was heard, and has ranks that run. If there is no stall then, the job has gone on.
  bool is_seen() const { return is_seen_; }
  // Some rank is seen to wait for other ranks: by its counters, or by a stack in a collective or a rendezvous.
  bool is_waiting() const { return is_waiting_; }
  // Every rank is seen to stand still, and only because the job waits for requests.
  bool is_idle() const { return is_idle_; }
  // A communicator has members in several pods, or more members than its pod has ranks.
  bool spans_pods() const { return spans_pods_; }

 private:
  bool is_unusual(const stall::JobRanks& job, const stall::Standstill& standstill, const std::string& place) const;
  void learn_wait(const std::optional<stall::Standstill>& standstill, const std::string& place);
  void watch_lateness(const stall::JobRanks& job, Seconds clock_error, SteadyTime now);

  stall::Pace pace_{stall::Pace::kStacks};  // for standstills that only stacks show
  std::optional<SteadyTime> standing_since_;
  // For waits in a job that is not overdue as a whole: the longest that has ended, by the culprit's place.
  std::map<std::string, Seconds> ended_waits_;
  struct OpenWait {
    std::string place;
    SteadyTime since;
    Seconds seen_for{};
  };
  std::optional<OpenWait> open_wait_;
  std::optional<Stall> stall_;
  std::optional<stall::Lateness> lateness_;
  SteadyTime late_at_;
  RankMap map_;
  bool is_moving_ = false;
  bool is_seen_ = false;
  bool is_waiting_ = false;
  bool is_idle_ = false;
  bool spans_pods_ = false;
};

}  // namespace whichrank::judge
