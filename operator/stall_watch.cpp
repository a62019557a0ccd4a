#include "operator/stall_watch.h"

#include "lib/jobs/notice.h"
#include "operator/judgement.h"

namespace whichrank::op {
namespace {

constexpr double kRejudgeSeconds = 0.5;
constexpr double kLateSampleSeconds = 20;  // how long to wait for other pods before saying that nobody stands out

bool is_live(const Member& member) { return member.is_running() && member.report && !member.report->is_last; }

}  // namespace

void StallWatch::hear(const Pulse& pulse, const Pulse* before) {
  // An age is as wrong as its request was slow, so only a count says that something has happened.
  if (before == nullptr || pulse.moves != before->moves) {
    printed_at_ = std::max(printed_at_, pulse.printed_at);
    changed_at_ = std::max(changed_at_, pulse.changed_at);
  }
  const bool is_new_silence = before == nullptr || !before->quiet_since || pulse.moves != before->moves;
  if (is_new_silence) quiet_since_ = std::max(quiet_since_, pulse.quiet_since);
  stalls_.learn_pause(pulse.longest_pause);
  has_news_ |= pulse.sampling || (before != nullptr && before->sampling);
}

Guidance StallWatch::guidance() const {
  Guidance guidance{.printed_at = printed_at_, .stalled = verdict_.has_value(), .alarm = alarm_};
  if (printed_at_ || quiet_since_) guidance.sample = is_quiet();
  return guidance;
}

// Samples from before the last move are of another moment, and with later ones would blame a victim.
bool StallWatch::is_held(const Member& member) const {
  return is_live(member) && member.report->pulse.held_for && member.report->pulse.sampled_at > last_move();
}

void StallWatch::abandon() {
  stalls_.abandon();
  verdict_.reset();
  held_.reset();
  alarm_ = false;
}

void StallWatch::judge(std::map<std::string, Member>& members, const Surroundings& around, bool complete) {
  const auto counts = [&](const Member& member) {
    return is_held(member) || (is_live(member) && member.report->pulse.sampling && !member.report->pulse.held_for);
  };
  Verdict verdict = judge_members(members, counts, around).verdict;
  // A sidecar that restarts takes its samples with it for a while, which changes nothing about the job.
  const bool says_less = verdict_ && !verdict_->culprits.empty() && verdict.culprits.empty();
  if (!verdict.failed() || says_less || (verdict.culprits.empty() && !complete)) return;
  if (!verdict_) around.tallies.stall();
  verdict_ = std::move(verdict);
}

bool StallWatch::update(std::map<std::string, Member>& members, const Surroundings& around, const Now& now) {
  if (!held_ && !is_quiet()) return false;
  const auto shown = [&] { return std::pair(verdict_ ? verdict_->summary + verdict_->waiting_code : "", alarm_); };
  const auto shown_before = shown();
  if (held_ && (printed_at_ > held_->quiet_since || changed_at_ > held_->since)) {
    stalls_.resume(*last_move());
    abandon();
  }

  std::optional<double> held_for;
  bool all_held = true;
  bool moving = false;
  std::optional<double> floor;
  for (const auto& [uid, member] : members) {
    floor = std::max(floor, member.pod.alarm_seconds);
    if (!member.is_running()) continue;
    const Pulse pulse = member.report ? member.report->pulse : Pulse();
    if (is_held(member)) {
      const double since_move = *pulse.sampled_at - last_move().value_or(-1e9);
      held_for = std::max(held_for, std::optional(std::min(*pulse.held_for, since_move)));
    } else if (is_live(member) && pulse.can_sample) {
      all_held = false;
      moving |= pulse.sampling && pulse.changed_at > printed_at_;
    }
  }

  if (!held_for || moving || !is_quiet()) {
    if (!alarm_) abandon();  // the job's processes have ended
    return shown() != shown_before;
  }
  if (!held_) held_ = {now.steady, *quiet_since_};
  const bool complete = all_held || now.steady - held_->since >= kLateSampleSeconds;
  has_news_ |= std::exchange(held_->complete, complete) != complete;
  if (has_news_ && now.steady - judged_at_ >= kRejudgeSeconds * (1 + static_cast<double>(members.size()) / 200)) {
    has_news_ = false;
    judged_at_ = now.steady;
    judge(members, around, complete);
  }
  if (verdict_) stalls_.hold(verdict_->culprits, *held_for, now.steady);
  alarm_ |= stalls_.is_alarm(floor.value_or(around.policy.alarm_seconds));
  return shown() != shown_before;
}

}  // namespace whichrank::op
