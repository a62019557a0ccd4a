#pragma once

#include <fmt/core.h>

#include <deque>
#include <functional>

#include "lib/evidence/digester.h"
#include "lib/judge/job_judge.h"
#include "lib/stall/activity_tracker.h"

namespace whichrank::test {

// A job in a cluster, second by second: made-up processes and output, read by a real watcher's parts, for a real judge.
class WatchedJob {
 public:
  static constexpr Seconds kAlarm = 300s;

  enum class Doing {
    training,     // counted ranks call NCCL
    hanging,      // they have stopped
    computing,    // a process has a GPU open, and nothing is counted
    preparing,    // a process keeps a core busy
    downloading,  // it writes a file, with next to no CPU
    waiting,      // a program that is no shell sleeps
    serving,      // Python waits in an event loop
    sleeping,     // only `sh` and `sleep` are left
  };

  struct Pod {
    Doing doing = Doing::sleeping;
    std::function<std::string(int step)> line;  // printed each second, if set
    bool agent_answers = true;
    bool reports = true;
    std::optional<bool> has_listener;  // set if it has pipes for dumps; its ranks never answer
    int calls = 0;
    std::optional<Seconds> counted_step;
    jobs::Pod object;

    std::string log;
    Seconds cpu{};
    std::int64_t io_kib = 0;
    SteadyTime last_awake_at;
    std::optional<diagnosis::Digester> digester;
    std::optional<stall::ActivityTracker> tracker;
    bool was_read = false;  // a watcher takes its first reading of the counters for a move
    std::uint64_t advances = 0;
    ProgressReport progress;
  };

  static const diagnosis::Catalogue& catalogue() {
    static const diagnosis::Catalogue loaded = *diagnosis::Catalogue::load();
    return loaded;
  }
  static std::string finite(int step) { return fmt::format("step {} loss {:.4f}", step, 1.0 / step); }
  static std::string nan(int step) { return fmt::format("step {} loss nan", step); }

  explicit WatchedJob(int size = 1, double gpus = 8) : pods_(size) {
    evidence_.pods.resize(size);
    for (int index = 0; index < size; ++index) {
      const std::string name = fmt::format("llm-{}", index);
      pods_[index].object = {
          .uid = name,
          .created = now.wall,
          .state = {.pod = name, .kube_namespace = "research", .node = "n", .outcome = PodOutcome::running},
          .gpus = gpus,
          .up_since = now.wall,
          .sidecar_running_since = now.wall};
      pods_[index].last_awake_at = now.steady;
      restart_watcher(index);
    }
    judge_.emplace(catalogue(), judge::JudgePolicy(), judge::JobMemory(), now);
  }

  Pod& operator[](int index) { return pods_[index]; }
  const judge::JobStatus& status() const { return judge_->status(); }
  std::string reason() const { return status().verdict() != nullptr ? status().verdict()->reason : ""; }

  // Every pod does it, and the first prints `line`.
  void set(Doing doing, std::function<std::string(int)> line = nullptr) {
    for (Pod& pod : pods_) pod.doing = doing;
    pods_.front().line = std::move(line);
  }

  void print(int index, const std::string& line) {
    const std::string record = fmt::format("{} stdout F {}\n", format_time(now.wall, true), line);
    pods_[index].log += record;
    pods_[index].digester->feed(0, record);
  }

  void exit(int index, int code) {
    jobs::Pod& object = pods_[index].object;
    object.state.outcome = code == 0 ? PodOutcome::succeeded : PodOutcome::failed;
    object.state.exit_code = code;
    object.state.ended_at = now.wall;
    object.work_ended = object.peer.finished = true;
    object.up_since = object.sidecar_running_since = std::nullopt;
  }

  // The new one reads the last `bytes` of the log.
  void restart_watcher(int index, std::size_t bytes = std::string::npos) {
    Pod& pod = pods_[index];
    pod.tracker.emplace(1s);
    pod.digester.emplace(catalogue(), pod.object.uid);
    const std::size_t from = bytes < pod.log.size() ? pod.log.find('\n', pod.log.size() - bytes - 1) + 1 : 0;
    pod.digester->feed(pod.digester->open("trainer"), pod.log.substr(from));
    pod.advances = pod.digester->advances().count;
    pod.progress = {};
    pod.was_read = false;
  }

  void change_leader() {
    const judge::JobMemory memory = status().memory;
    for (judge::PodEvidence& pod : evidence_.pods) pod = {.pod = pod.pod};
    judge_.emplace(catalogue(), judge::JudgePolicy(), memory, now);
    judge_->update(evidence_, now);
  }

  void run(Seconds time) {
    for (const SteadyTime end = now.steady + time; now.steady < end;) {
      now = {now.steady + 1s, now.wall + 1s};
      ++step_;
      for (int index = 0; index < std::ssize(pods_); ++index) {
        act(index);
        watch(index);
        evidence_.pods[index].see(pods_[index].object);
        if (pods_[index].reports && step_ % 5 == 0) report(index);
      }
      const std::shared_ptr<const Verdict> before = status().verdict() ? status().memory.standing->verdict : nullptr;
      judge_->update(evidence_, now);
      if (status().verdict() != nullptr && status().verdict() != before.get()) verdicts.push_back(*status().verdict());
      if (on_update) on_update(evidence_);
    }
  }

  Now now{SteadyTime(1000s), from_unix_seconds(1.8e9)};
  std::vector<Verdict> verdicts;  // each wording
  std::function<void(const judge::JobEvidence&)> on_update;

 private:
  static bool is_counted(const Pod& pod) { return pod.doing == Doing::training || pod.doing == Doing::hanging; }

  void act(int index) {
    Pod& pod = pods_[index];
    if (pod.doing == Doing::training) ++pod.calls;
    if (pod.doing != Doing::sleeping) pod.last_awake_at = now.steady;
    pod.cpu += pod.doing == Doing::preparing ? 1s : 2ms;
    pod.io_kib += pod.doing == Doing::downloading ? 1000 : 1;
    if (pod.line) print(index, pod.line(step_));
  }

  void watch(int index) {
    Pod& pod = pods_[index];
    const diagnosis::Advances advances = pod.digester->advances();
    if (std::exchange(pod.advances, advances.count) != advances.count && advances.training) {
      pod.progress = {.moves = pod.progress.moves + 1, .printed_at = now.steady};
    } else if (pod.progress.printed_at && now.steady - *pod.progress.printed_at > 3s) {
      pod.progress.quiet_since = *pod.progress.printed_at + 3s;
    }

    std::map<int, bool> moved;
    if (is_counted(pod)) moved[1] = !std::exchange(pod.was_read, true) || pod.doing == Doing::training;
    pod.tracker->on_counters(is_counted(pod), moved, now.steady);
    const auto need = pod.tracker->need(now.steady);
    if (need != stall::ActivityTracker::Need::stacks) return;
    Activity answer;
    if (pod.doing == Doing::serving)
      answer.ranks = {{.pid = 2, .stack = Stack{.state = Stack::State::idle, .key = "a"}}};
    if (pod.tracker->query({}, need, now.steady).with_totals) {
      answer.totals = {.has_gpu_open = pod.doing == Doing::computing,
                       .is_parked = pod.doing == Doing::sleeping,
                       .cpu = pod.cpu,
                       .io_kib = pod.io_kib,
                       .newest_age = now.steady - pod.last_awake_at,
                       .programs = {"sh", "sleep"}};
    }
    if (!pod.agent_answers) answer = {.unwatched = "no answer"};
    pod.tracker->on_stacks(*activity_from_json(to_json(answer)), now.steady, now.steady);
  }

  void report(int index) {
    const Pod& pod = pods_[index];
    std::vector<RankActivity> ranks;
    if (pod.calls > 0) {
      const int size = static_cast<int>(pods_.size());
      ranks.push_back({.pid = 1,
                       .rank = index,
                       .has_exited = !is_counted(pod),
                       .communicators = {{.id = 7, .rank = index, .size = size, .queued = pod.calls}}});
      if (pod.counted_step) ranks.back().communicators.back().arrivals = {.step = *pod.counted_step};
    }
    Activity activity = pod.tracker->activity(std::move(ranks), now);
    activity.sent_at = now.wall;
    judge::PodEvidence& evidence = evidence_.pods[index];
    evidence.see_activity(*activity_from_json(to_json(activity)), now.steady);
    evidence.report = {.digest = std::make_shared<const Digest>(*digest_from_json(to_json(pod.digester->digest()))),
                       .progress = pod.progress};
    if (pod.has_listener) {
      evidence.report->progress.sampling = status().directive.sample.value_or(false);
      evidence.report->progress.can_sample = !evidence.report->progress.sampling || *pod.has_listener;
    }
    evidence.heard_at = now.steady;
  }

  std::deque<Pod> pods_;
  judge::JobEvidence evidence_;
  std::optional<judge::JobJudge> judge_;
  int step_ = 0;
};

}  // namespace whichrank::test
