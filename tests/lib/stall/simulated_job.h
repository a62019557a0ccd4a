#pragma once

#include <deque>
#include <functional>

#include "lib/judge/job_activity.h"

namespace whichrank::test {

inline const diagnosis::Catalogue& built_in_catalogue() {
  static const diagnosis::Catalogue catalogue = *diagnosis::Catalogue::load();
  return catalogue;
}

// The activities of a job's pods, eight ranks to each, all in one communicator.
class SimulatedJob {
 public:
  static constexpr int kRanksInPod = 8;
  static constexpr Seconds kStep = 0.1s;

  // Each rank has made 100 all-reduces, `still_for` ago.
  explicit SimulatedJob(int size, Seconds still_for = 2s) : pods_((size + kRanksInPod - 1) / kRanksInPod) {
    std::string recent;
    for (int call = 0; call < 64; ++call) recent += "4a";
    for (int number = 0; number < size; ++number) {
      pods_[number / kRanksInPod].ranks.push_back(
          {.pid = 100 + number,
           .rank = number,
           .communicators = {{.id = 1, .rank = number, .size = size, .queued = 100, .recent = recent}}});
    }
    for (Activity& pod : pods_) {
      pod.has_stepped = true;
      pod.still_for = still_for;
      pod.is_overdue = still_for > 1.5s;
    }
  }

  RankActivity& rank(int number) { return pods_[number / kRanksInPod].ranks[number % kRanksInPod]; }
  CommunicatorCount& world(int number) { return rank(number).communicators.front(); }
  std::vector<Activity>& pods() { return pods_; }

  void for_each(const std::function<void(RankActivity&)>& change) {
    for (Activity& pod : pods_) {
      for (RankActivity& each : pod.ranks) change(each);
    }
  }

  static Stack stack(Stack::State state, const std::string& place, Seconds unchanged_for = 2s) {
    return {.state = state,
            .key = place,
            .place = place,
            .frames = {place},
            .is_settled = true,
            .unchanged_for = unchanged_for};
  }

  // `delay` says how late a rank reaches a step's first collective.
  void set_arrivals(const std::function<Seconds(int rank, int step)>& delay) {
    for_each([&](RankActivity& each) {
      Arrivals& arrivals = each.communicators.front().arrivals.emplace(Arrivals{.step = kStep});
      for (int step = 0; step < 32; ++step) {
        arrivals.calls.push_back(step);
        arrivals.queued.push_back(static_cast<std::int64_t>(((40 - step) * kStep - delay(*each.rank, step)) / 1us));
      }
    });
  }

  // As the operator holds them. Each pod's clock is an hour from the last one's.
  std::vector<stall::PodActivity> report() {
    std::vector<stall::PodActivity> reported;
    for (Activity pod : pods_) {
      pod.at = pod.sent_at = WallTime(reported.size() * 1h);
      reports_.emplace_back().set(std::move(pod), kNow);
      reported.push_back({&reports_.back(), names_.emplace_back("llm-" + std::to_string(reported.size())), ""});
    }
    return reported;
  }

  judge::JobActivity judge(const stall::JobContext& context = {}) {
    judge::JobActivity activity;
    activity.update(built_in_catalogue(), report(), context, "research", kNow);
    return activity;
  }

  static constexpr SteadyTime kNow{1000s};

 private:
  std::vector<Activity> pods_;
  std::deque<stall::ReportedActivity> reports_;
  std::deque<std::string> names_;
};

}  // namespace whichrank::test
