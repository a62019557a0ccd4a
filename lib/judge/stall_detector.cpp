#include "lib/judge/stall_detector.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

using Source = JobState::Source;

constexpr Seconds kLongestCountedGap = 1min;  // a longer one was spent in a failure
constexpr Seconds kTimeForTwoDumps = 90s;
// A pause that is no longer seen may have ended in a failure, or the job may have gone on unseen.
constexpr int kHeartbeatsToLearnOfExit = 3;

stall::PodActivity activity_of(const PodView& view, const Now& now) {
  const PodEvidence& evidence = view.evidence;
  stall::PodActivity activity{.pod = view.state->is_local ? std::string_view() : view.state->pod,
                              .node = view.state->node};
  if (view.is_silent) {
    activity.silence = {evidence.activity.get(), *evidence.heard_at, now.to_wall(*evidence.heard_at)};
  } else if (evidence.is_live() || (view.pod().work_ended && view.state->is_local)) {
    activity.reported = evidence.activity.get();
  }
  return activity;
}

bool says_the_same(const Verdict& a, const Verdict& b) {
  return a.reason == b.reason && a.summary == b.summary && a.waiting_code == b.waiting_code &&
         a.certainty == b.certainty && a.may_be_harmless == b.may_be_harmless && a.has_stayed == b.has_stayed;
}

}  // namespace

StallDetector::StallDetector(const Rules& rules, Seconds longest_pause) : rules_(rules) {
  stalls_.learn_pause(longest_pause);
}

void StallDetector::see(PodSpan pods, SteadyTime now) {
  const std::optional<SteadyTime> moved_before = moves_.last();
  const bool was_quiet = moves_.is_quiet();
  std::optional<Seconds> asked_floor;
  for (const PodView* view : pods) {
    moves_.see(*view);
    sampled_.see(*view);
    if (view->has_new_progress) stalls_.learn_pause(view->evidence.report->progress.longest_pause);
    has_new_activity_ |= view->has_new_activity;
    has_activity_ |= view->evidence.activity && !view->evidence.activity->activity().ranks.empty();
    asked_floor = std::max(asked_floor, view->pod().alarm_seconds);
  }
  alarm_floor_ = asked_floor.value_or(rules_.policy.alarm_seconds);

  // A silence in which no rank was watched may have been a checkpoint, and the next may take a little longer.
  const bool has_printed_again = was_quiet && !moves_.is_quiet() && moved_before;
  if (has_printed_again && !has_activity_ && !verdict_ && !rules_.policy.samples_before_alarm) {
    stalls_.learn_pause(std::min(*moves_.printed_at - *moved_before, alarm_floor_));
  }

  const auto is_heard_printer = [&](const PodView* view) {
    return view->pod().uid == moves_.printer && view->evidence.is_live() && !view->is_silent &&
           !view->is_told_to_stop();
  };
  is_output_fresh_ = moves_.printed_at > now - stalls_.alarm_after(rules_.policy.alarm_seconds) &&
                     std::ranges::any_of(pods, is_heard_printer);
}

Source StallDetector::moves_by() const {
  if (activity_.is_moving()) return Source::counters;
  return is_output_fresh_ && !moves_.is_quiet() && !verdict_ ? Source::output : Source::none;
}

std::optional<SteadyTime> StallDetector::last_move() const {
  const std::optional<JobActivity::Stall>& stall = activity_.stall();
  return stall && stall->is_partial ? std::min(moves_.last(), std::optional(stall->since)) : moves_.last();
}

bool StallDetector::may_be_moving() const {
  if (moves_.has_long_stood_still()) return false;
  return activity_.is_moving() || (moves_.printed_at && !moves_.is_quiet() && !verdict_);
}

SamplingDirective StallDetector::directive(SteadyTime now) const {
  SamplingDirective directive{.printed_at = moves_.printed_at,
                              .stalled = verdict_ != nullptr,
                              .alarm = is_alarm(),
                              .longest_pause = stalls_.longest_pause()};
  if (!moves_.printed_at && !moves_.quiet_since) return directive;
  const bool is_named = activity_.stall() && !activity_.stall()->verdict.culprits.empty();
  const Seconds silence = now - moves_.last().value_or(moves_.quiet_since.value_or(now));
  // Asking for a dump can crash a job that moves, so by default none is asked for before the alarm is due.
  const bool may_ask = rules_.policy.samples_before_alarm || is_alarm() || silence > stalls_.alarm_after(alarm_floor_);
  directive.sample = moves_.is_quiet() && !is_named && may_ask;
  return directive;
}

bool StallDetector::awaits_dumps(PodSpan pods, SteadyTime now) const {
  if (!alarm_began_ || !verdict_->culprits.empty() || sampled_.verdict() || !moves_.is_quiet()) return false;
  const auto can_sample = [](const PodView* view) {
    return view->evidence.is_live() && view->evidence.report->progress.can_sample;
  };
  return now - *alarm_began_ < kTimeForTwoDumps && std::ranges::any_of(pods, can_sample);
}

void StallDetector::abandon() {
  stalls_.abandon();
  sampled_.abandon();
  activity_ = {};
  activity_judged_at_.reset();
  verdict_.reset();
  unresolved_.reset();
  alarm_began_.reset();
}

std::optional<Verdict> StallDetector::slowdown() const {
  std::optional<stall::Straggler> straggler = stalls_.straggler();
  if (const auto& lateness = activity_.lateness()) straggler = {lateness->who, to_text(*lateness)};
  if (!straggler) return std::nullopt;
  return Verdict{.reason = reasons::kStraggler,
                 .kind = VerdictKind::slowdown,
                 .certainty = Certainty::likely,
                 .summary = straggler->sentence,
                 .culprits = {straggler->who}};
}

void StallDetector::judge_activity(PodSpan pods, const JobEvidence& evidence, const Now& now) {
  const Seconds interval = has_new_activity_ ? rejudge_interval(pods.size()) : evidence.heartbeat;
  const bool is_too_soon = !evidence.is_final && activity_judged_at_ > now.steady - interval;
  if (!has_activity_ || pods.empty() || is_too_soon) return;
  has_new_activity_ = false;
  activity_judged_at_ = now.steady;

  std::vector<stall::PodActivity> activities;
  stall::JobContext job{.printed_at = moves_.printed_at,
                        .prints_evaluation = moves_.prints_evaluation,
                        .clock_error = evidence.clock_error,
                        .heartbeat = evidence.heartbeat};
  for (const PodView* view : pods) {
    const jobs::Pod& pod = view->pod();
    const stall::PodActivity activity = activity_of(*view, now);
    if (pod.gpus == 0 || (pod.peer.finished && activity.reported == nullptr)) continue;
    activities.push_back(activity);
    job.may_idle |= pod.job.workload.may_idle;
  }
  activity_.update(rules_.catalogue, activities, job, pods.front()->state->kube_namespace, now.steady);
}

void StallDetector::count_time(SteadyTime now) {
  const Seconds elapsed = now - std::exchange(counted_at_, now).value_or(now);
  if (!moves_.last() || elapsed > kLongestCountedGap) return;
  double lost_share = 1;
  if (is_moving()) lost_share = activity_.lateness() ? activity_.lateness()->share : 0;
  times_.progress += (1 - lost_share) * elapsed;
  (is_alarm() ? times_.stalled : times_.waiting) += lost_share * elapsed;
}

void StallDetector::notice_progress(bool stood_still, SteadyTime now) {
  const bool has_left_standstill = stood_still && !activity_.stall() && activity_.is_seen();
  if (has_left_standstill) moves_.changed_at = now;
  if (!verdict_ && is_moving()) unresolved_.reset();
  if (!has_left_standstill && !(verdict_ && activity_.is_moving()) && !sampled_.has_moved(moves_)) return;
  sampled_.abandon();
  if (activity_.stall()) return;
  stalls_.resume(moves_.last().value_or(now));
  verdict_.reset();
  unresolved_.reset();
  alarm_began_.reset();
}

void StallDetector::hold(const Verdict& found, Seconds held_for, stall::Stalls::Work work, SteadyTime now) {
  const bool loses_culprit = is_alarm() && !verdict_->culprits.empty() && found.culprits.empty();
  const Verdict& kept = loses_culprit ? *verdict_ : found;
  stalls_.hold(kept.culprits, held_for, now, work);
  if (!alarm_began_ && stalls_.is_alarm(alarm_floor_)) alarm_began_ = now;
  if (held_for != still_for_) verdict_seen_at_ = now;
  still_for_ = held_for;

  const VerdictKind kind = is_alarm() ? VerdictKind::stall : VerdictKind::pause;
  if (verdict_ && verdict_->kind == kind && says_the_same(*verdict_, kept)) return;
  Verdict next = kept;
  next.kind = kind;
  verdict_ = std::make_shared<const Verdict>(std::move(next));
  if (!verdict_->culprits.empty()) unresolved_ = verdict_;
}

void StallDetector::update(PodSpan pods, const JobEvidence& evidence, const Now& now) {
  count_time(now.steady);
  const bool stood_still = activity_.stall().has_value();
  judge_activity(pods, evidence, now);
  notice_progress(stood_still, now.steady);

  const std::optional<JobActivity::Stall>& watched = activity_.stall();
  const std::optional<Seconds> sampled_for = sampled_.update(rules_, pods, moves_, now);
  const Verdict* sampled = sampled_for && sampled_.verdict() ? &*sampled_.verdict() : nullptr;
  if (sampled != nullptr && (!watched || (watched->verdict.culprits.empty() && !sampled->culprits.empty()))) {
    verdict_source_ = Source::dumps;
    hold(*sampled, *sampled_for, stall::Stalls::Work::unknown, now.steady);
  } else if (watched) {
    const auto is_counted = [](const PodView* view) {
      return view->evidence.activity && view->evidence.activity->activity().still_for;
    };
    verdict_source_ = std::ranges::any_of(pods, is_counted) ? Source::counters : Source::stacks;
    hold(watched->verdict, watched->held_for, watched->work, now.steady);
  } else if (!is_alarm()) {
    // The job's processes have ended, or a pod is not heard. That withdraws a pause, and never an alarm.
    if (!sampled_for) sampled_.abandon();
    stalls_.abandon();
    verdict_.reset();
    if (now.steady - verdict_seen_at_ > kHeartbeatsToLearnOfExit * evidence.heartbeat) unresolved_.reset();
  }
}

}  // namespace whichrank::judge
