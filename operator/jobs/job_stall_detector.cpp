#include "operator/jobs/job_stall_detector.h"

#include <algorithm>
#include <ranges>

#include "lib/judge/incident.h"
#include "lib/stall/alarm_due.h"

namespace whichrank::op {
namespace {

constexpr int kMissedHeartbeats = 4;          // after which a pod's activity is no longer known
constexpr Seconds kLongestCountedGap = 1min;  // a longer one was spent in a failure
constexpr Seconds kTimeForTwoDumps = 90s;

}  // namespace

void JobStallDetector::on_report(const ProgressReport& progress, const ProgressReport* before) {
  // An age is as wrong as its request was slow, so only a count says that something has happened.
  if (before == nullptr || progress.moves != before->moves) {
    moves_.printed_at = std::max(moves_.printed_at, progress.printed_at);
    moves_.changed_at = std::max(moves_.changed_at, progress.changed_at);
  }
  const bool is_new_silence = before == nullptr || !before->quiet_since || progress.moves != before->moves;
  if (is_new_silence) moves_.quiet_since = std::max(moves_.quiet_since, progress.quiet_since);
  stalls_.learn_pause(progress.longest_pause);
  if (progress.sampling || (before != nullptr && before->sampling)) sampled_.on_news();
}

void JobStallDetector::on_activity(const stall::ReportedActivity& reported) {
  const Activity& activity = reported.activity();
  has_activity_ |= !activity.ranks.empty();
  has_new_activity_ = true;
  if (activity.is_overdue && activity.still_for >= judge::kLongProgressSpan)
    long_still_at_ = std::max(long_still_at_, std::optional(reported.at()));
  if (activity.has_stepped && activity.still_for && !activity.is_overdue) {
    moves_.changed_at = std::max(moves_.changed_at, std::optional(reported.at() - *activity.still_for));
  }
}

SamplingDirective JobStallDetector::directive(const JobPolicy& policy, SteadyTime now) const {
  SamplingDirective directive{.printed_at = moves_.printed_at, .stalled = verdict_.has_value(), .alarm = alarm_};
  const bool is_named = activity_.stall() && !activity_.stall()->verdict.culprits.empty();
  if (!alarm_floor_ || (!moves_.printed_at && !moves_.quiet_since)) return directive;
  const Seconds silence = now - moves_.last().value_or(moves_.quiet_since.value_or(now));
  const bool may_ask = policy.samples_before_alarm || alarm_ || stall::is_alarm_due(stalls_, silence, *alarm_floor_);
  directive.sample = moves_.is_quiet() && !is_named && may_ask;
  return directive;
}

bool JobStallDetector::awaits_dumps(const TrackedPods& pods, SteadyTime now) const {
  if (!verdict_ || !verdict_->culprits.empty() || sampled_.verdict() || !moves_.is_quiet()) return false;
  const auto can_sample = [](const TrackedPod& tracked) {
    return tracked.is_live() && tracked.report->progress.can_sample;
  };
  return now - alarm_began_ < kTimeForTwoDumps && std::ranges::any_of(std::views::values(pods), can_sample);
}

void JobStallDetector::abandon() {
  stalls_.abandon();
  sampled_.abandon();
  activity_ = {};
  verdict_.reset();
  alarm_ = false;
}

std::optional<stall::Straggler> JobStallDetector::straggler() const {
  if (const auto& lateness = activity_.lateness()) return stall::Straggler{lateness->who, to_text(*lateness)};
  return stalls_.straggler();
}

void JobStallDetector::judge_activity(const TrackedPods& pods, Seconds heartbeat, const Now& now) {
  const Seconds since = now.steady - activity_judged_at_;
  if (!has_activity_ || since < (has_new_activity_ ? rejudge_interval(pods.size()) : heartbeat)) return;
  has_new_activity_ = false;
  activity_judged_at_ = now.steady;

  std::vector<stall::PodActivity> activities;
  stall::JobContext job{.printed_at = moves_.printed_at};
  for (const TrackedPod& tracked : std::views::values(pods)) {
    const jobs::Pod& pod = tracked.pod;
    if (pod.gpus == 0 || pod.peer.finished || tracked.is_left_behind()) continue;
    const bool is_known =
        tracked.activity && tracked.is_live() && tracked.heard_at >= now.steady - kMissedHeartbeats * heartbeat;
    activities.push_back({is_known ? &*tracked.activity : nullptr, pod.state.pod, pod.state.node});
    job.may_idle |= pod.job.workload.may_idle;
  }
  activity_.update(activities, job, pods.begin()->second.pod.state.kube_namespace, now.steady);
}

void JobStallDetector::count_time(SteadyTime now) {
  const Seconds elapsed = now - std::exchange(counted_at_, now).value_or(now);
  if (!moves_.last() || elapsed > kLongestCountedGap) return;
  const double lost = !is_moving() ? 1 : activity_.lateness() ? activity_.lateness()->share : 0;
  times_.progress += (1 - lost) * elapsed;
  (alarm_ ? times_.stalled : times_.waiting) += lost * elapsed;
}

bool JobStallDetector::update(TrackedPods& pods, Seconds heartbeat, const AttemptContext& context, const Now& now) {
  const auto shown = [&] { return std::pair(verdict_ ? verdict_->summary + verdict_->waiting_code : "", alarm_); };
  const auto shown_before = shown();
  count_time(now.steady);
  std::optional<Seconds> floor;
  for (const TrackedPod& tracked : std::views::values(pods)) floor = std::max(floor, tracked.pod.alarm_seconds);
  alarm_floor_ = floor.value_or(context.policy.alarm_seconds);
  const bool stood_still = activity_.stall().has_value();
  judge_activity(pods, heartbeat, now);
  const std::optional<stall::JobActivity::Stall>& seen = activity_.stall();

  const bool goes_on = stood_still && !seen && activity_.is_seen();
  if (goes_on) moves_.changed_at = now.steady;
  if (goes_on || (verdict_ && activity_.is_moving()) || sampled_.has_moved(moves_)) {
    sampled_.abandon();
    if (!seen) {
      stalls_.resume(moves_.last().value_or(now.steady));
      verdict_.reset();
      alarm_ = false;
    }
  }

  const std::optional<Seconds> sampled_for = sampled_.update(pods, moves_, context, now);
  const bool has_sampled = sampled_for && sampled_.verdict();
  const bool uses_samples =
      has_sampled && (!seen || (seen->verdict.culprits.empty() && !sampled_.verdict()->culprits.empty()));
  if (!seen && !has_sampled) {
    // The job's processes have ended, or a pod is not heard. Neither withdraws an alarm.
    if (!alarm_ && !sampled_for) sampled_.abandon();
    if (!alarm_) {
      stalls_.abandon();
      verdict_.reset();
    }
    return shown() != shown_before;
  }

  const Verdict& verdict = uses_samples ? *sampled_.verdict() : seen->verdict;
  if (!verdict_) context.counters.stall();
  if (!verdict_ || !alarm_ || verdict_->culprits.empty() || !verdict.culprits.empty()) verdict_ = verdict;
  stalls_.hold(verdict_->culprits, uses_samples ? *sampled_for : seen->held_for, now.steady,
               uses_samples ? stall::Stalls::Work::unknown : seen->work);
  if (!alarm_ && stalls_.is_alarm(*alarm_floor_)) {
    alarm_ = true;
    alarm_began_ = now.steady;
  }
  return shown() != shown_before;
}

}  // namespace whichrank::op
