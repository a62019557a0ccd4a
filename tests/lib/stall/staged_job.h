#pragma once

#include <deque>

#include "tests/lib/stall/simulated_job.h"

namespace whichrank::test {

// A job that moved until kStop, and the reports that its pods made before and after. Each rank is in the world; with
// `groups` also in a group of its pod and in one across the pods, in which the work is then done.
class StagedJob {
 public:
  static constexpr SteadyTime kStop{1000s};
  static constexpr Seconds kStep = 0.1s;
  static constexpr std::int64_t kCallsAtStop = 10'000;

  struct Shape {
    int pods = 2;
    int ranks_in_pod = 2;
    bool groups = false;
    bool counters = true;
    bool stacks = true;
    bool blocks_in_call = true;  // as under Gloo; under NCCL a rank blocks where it next needs its GPU
    bool waits_on_lock = false;  // if not in the call: for a future that its end would complete
    std::string call = "all_reduce";
    std::optional<int> hung_rank;
  };

  // How one pod's evidence reaches the judge.
  struct Delivery {
    enum class Report { heard, unheard, silent };
    Report report = Report::heard;
    std::optional<SteadyTime> made_at;  // now, if empty
    bool stacks = true;
    bool counters = true;
    bool truncated = false;  // to the world alone
    std::string node;        // its own, if empty
  };

  explicit StagedJob(Shape shape) : pods(shape.pods), shape_(std::move(shape)) {}

  void fall_silent(int pod, SteadyTime last_report) {
    pods[pod].report = Delivery::Report::silent;
    pods[pod].made_at = last_report;
  }

  judge::JobActivity judge(SteadyTime now, const stall::JobContext& context = {},
                           std::string_view kube_namespace = "research") const {
    std::deque<stall::ReportedActivity> reports;
    std::deque<std::string> names;
    std::vector<stall::PodActivity> delivered;
    for (int index = 0; index < shape_.pods; ++index) {
      const Delivery& delivery = pods[index];
      const SteadyTime at = delivery.made_at.value_or(now);
      reports.emplace_back().set(activity_of(index, at), at);
      stall::PodActivity& pod = delivered.emplace_back();
      if (!kube_namespace.empty()) pod.pod = names.emplace_back("llm-" + std::to_string(index));
      pod.node = names.emplace_back(delivery.node.empty() ? "gpu-" + std::to_string(index) : delivery.node);
      if (delivery.report == Delivery::Report::heard) pod.reported = &reports.back();
      if (delivery.report == Delivery::Report::silent)
        pod.silence = {&reports.back(), at, WallTime(at.time_since_epoch())};
    }
    judge::JobActivity activity;
    activity.update(catalogue, delivered, context, kube_namespace, now);
    return activity;
  }

  std::vector<Delivery> pods;
  diagnosis::Catalogue catalogue = built_in_catalogue();

 private:
  Activity activity_of(int pod, SteadyTime at) const {
    const Delivery& delivery = pods[pod];
    const bool counters = shape_.counters && delivery.counters;
    const bool is_still = at > kStop + 1.5s;
    Activity activity{.at = WallTime(at.time_since_epoch()), .sent_at = WallTime(at.time_since_epoch())};
    activity.has_stepped = counters;
    activity.is_overdue = counters && is_still;
    activity.is_truncated = counters && delivery.truncated;
    if (counters) activity.still_for = std::max(at - kStop, Seconds());
    for (int number = pod * shape_.ranks_in_pod; number < (pod + 1) * shape_.ranks_in_pod; ++number) {
      RankActivity rank{.pid = 100 + number, .rank = number};
      if (counters) rank.communicators = counts_of(number, at);
      if (activity.is_truncated) rank.communicators.resize(1);
      if (shape_.stacks && delivery.stacks && (is_still || !counters)) rank.stack = stack_of(number, at, is_still);
      if (counters || rank.stack) activity.ranks.push_back(std::move(rank));
    }
    return activity;
  }

  // A step is a call in the pod's group and then one across the pods, or else one in the world.
  std::vector<CommunicatorCount> counts_of(int number, SteadyTime at) const {
    const auto done = kCallsAtStop - static_cast<std::int64_t>(std::max(kStop - at, Seconds()) / kStep);
    const int width = shape_.ranks_in_pod;
    const bool enters = at >= kStop && number != shape_.hung_rank;
    const bool is_beside_hung = shape_.hung_rank && *shape_.hung_rank / width == number / width;
    const auto count = [&](int id, int rank, int size, std::int64_t queued) {
      return CommunicatorCount{
          .id = id, .rank = rank, .size = size, .queued = queued, .recent = shape_.call == "broadcast" ? "0a" : "4a"};
    };
    if (!shape_.groups) return {count(1, number, shape_.pods * width, done + enters)};
    return {count(1, number, shape_.pods * width, 1), count(100 + number / width, number % width, width, done + enters),
            count(200 + number % width, number / width, shape_.pods, done + (enters && !is_beside_hung))};
  }

  Stack stack_of(int number, SteadyTime at, bool is_still) const {
    if (!is_still) return {.state = Stack::State::busy, .key = "forward", .place = "forward (model.py:7)"};
    Stack stack{.key = "step", .place = "step (train.py:30)", .is_settled = true, .unchanged_for = at - kStop};
    if (number == shape_.hung_rank) {
      stack.state = Stack::State::busy;
      stack.key = stack.place = "load (data.py:41)";
    } else if (shape_.blocks_in_call) {
      stack.state = Stack::State::waiting;
      stack.call = shape_.call;
    } else if (shape_.waits_on_lock) {
      stack.state = Stack::State::busy;
      stack.wait = Stack::Wait::blocked;
    }
    return stack;
  }

  Shape shape_;
};

}  // namespace whichrank::test
