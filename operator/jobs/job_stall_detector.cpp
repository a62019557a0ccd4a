#include "operator/jobs/job_stall_detector.h"

#include "lib/jobs/verdict_summary.h"
#include "operator/jobs/judgement.h"

namespace whichrank::op {
namespace {

constexpr Seconds kRejudgeSeconds = 0.5s;
constexpr Seconds kLateSampleSeconds = 20s;  // how long to wait for other pods before saying that nobody stands out

constexpr double kPodsPerRejudge = 200;  // each so many pods add one more interval

bool is_live(const TrackedPod& tracked) { return tracked.is_running() && tracked.report && !tracked.report->is_last; }

}  // namespace

void JobStallDetector::on_report(const ProgressReport& progress, const ProgressReport* before) {
  // An age is as wrong as its request was slow, so only a count says that something has happened.
  if (before == nullptr || progress.moves != before->moves) {
    printed_at_ = std::max(printed_at_, progress.printed_at);
    changed_at_ = std::max(changed_at_, progress.changed_at);
  }
  const bool is_new_silence = before == nullptr || !before->quiet_since || progress.moves != before->moves;
  if (is_new_silence) quiet_since_ = std::max(quiet_since_, progress.quiet_since);
  stalls_.learn_pause(progress.longest_pause);
  has_news_ |= progress.sampling || (before != nullptr && before->sampling);
}

SamplingDirective JobStallDetector::directive() const {
  SamplingDirective directive{.printed_at = printed_at_, .stalled = verdict_.has_value(), .alarm = alarm_};
  if (printed_at_ || quiet_since_) directive.sample = is_quiet();
  return directive;
}

// Samples from before the last move are of another moment, and with later ones would blame a victim.
bool JobStallDetector::is_held(const TrackedPod& tracked) const {
  return is_live(tracked) && tracked.report->progress.held_for && tracked.report->progress.sampled_at > last_move();
}

void JobStallDetector::abandon() {
  stalls_.abandon();
  verdict_.reset();
  held_.reset();
  alarm_ = false;
}

void JobStallDetector::judge(TrackedPods& pods, const AttemptContext& context, bool complete) {
  const auto counts = [&](const TrackedPod& tracked) {
    return is_held(tracked) ||
           (is_live(tracked) && tracked.report->progress.sampling && !tracked.report->progress.held_for);
  };
  Verdict verdict = judge_pods(pods, counts, context).verdict;
  // A sidecar that restarts takes its samples with it for a while, which changes nothing about the job.
  const bool says_less = verdict_ && !verdict_->culprits.empty() && verdict.culprits.empty();
  if (!verdict.failed() || says_less || (verdict.culprits.empty() && !complete)) return;
  if (!verdict_) context.counters.stall();
  verdict_ = std::move(verdict);
}

bool JobStallDetector::update(TrackedPods& pods, const AttemptContext& context, const Now& now) {
  if (!held_ && !is_quiet()) return false;
  const auto shown = [&] { return std::pair(verdict_ ? verdict_->summary + verdict_->waiting_code : "", alarm_); };
  const auto shown_before = shown();
  if (held_ && (printed_at_ > held_->quiet_since || changed_at_ > held_->since)) {
    stalls_.resume(*last_move());
    abandon();
  }

  std::optional<Seconds> held_for;
  bool all_held = true;
  bool moving = false;
  std::optional<Seconds> floor;
  for (const auto& [uid, tracked] : pods) {
    floor = std::max(floor, tracked.pod.alarm_seconds);
    if (!tracked.is_running()) continue;
    const ProgressReport progress = tracked.report ? tracked.report->progress : ProgressReport();
    if (is_held(tracked)) {
      const Seconds since_move = *progress.sampled_at - last_move().value_or(SteadyTime(-1e9s));
      held_for = std::max(held_for, std::optional(std::min(*progress.held_for, since_move)));
    } else if (!tracked.report) {
      all_held = false;  // a new leader has yet to hear from it
    } else if (is_live(tracked) && progress.can_sample) {
      all_held = false;
      moving |= progress.sampling && progress.changed_at > printed_at_;
    }
  }

  if (!held_for || moving || !is_quiet()) {
    if (!alarm_) abandon();  // the job's processes have ended
    return shown() != shown_before;
  }
  if (!held_) held_ = {now.steady, *quiet_since_};
  const bool complete = all_held || now.steady - held_->since >= kLateSampleSeconds;
  has_news_ |= held_->complete != complete;
  held_->complete = complete;
  if (has_news_ &&
      now.steady - judged_at_ >= kRejudgeSeconds * (1 + static_cast<double>(pods.size()) / kPodsPerRejudge)) {
    has_news_ = false;
    judged_at_ = now.steady;
    judge(pods, context, complete);
  }
  if (verdict_) stalls_.hold(verdict_->culprits, *held_for, now.steady);
  alarm_ |= stalls_.is_alarm(floor.value_or(context.policy.alarm_seconds));
  return shown() != shown_before;
}

}  // namespace whichrank::op
