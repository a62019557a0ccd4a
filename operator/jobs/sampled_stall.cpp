#include "operator/jobs/sampled_stall.h"

#include "operator/jobs/judgement.h"

namespace whichrank::op {
namespace {

constexpr Seconds kRejudgeSeconds = 0.5s;
constexpr double kPodsPerRejudge = 200;  // each so many pods add one more interval
// How long to wait for other pods before saying that nobody stands out. One that prints nothing starts to sample later,
// and after a long silence its two samples are 30 s apart.
constexpr Seconds kLateSampleSeconds = 60s;

// Samples from before the last move are of another moment, and with later ones would blame a victim.
bool is_held(const TrackedPod& tracked, const JobMoves& moves) {
  return tracked.is_live() && tracked.report->progress.held_for && tracked.report->progress.sampled_at > moves.last();
}

}  // namespace

Seconds rejudge_interval(std::size_t pods) {
  return kRejudgeSeconds * (1 + static_cast<double>(pods) / kPodsPerRejudge);
}

bool SampledStall::has_moved(const JobMoves& moves) const {
  return held_ && (moves.printed_at > held_->quiet_since || moves.changed_at > held_->since);
}

void SampledStall::abandon() {
  verdict_.reset();
  held_.reset();
}

void SampledStall::judge(TrackedPods& pods, const JobMoves& moves, const AttemptContext& context) {
  const auto counts = [&](const TrackedPod& tracked) {
    return is_held(tracked, moves) ||
           (tracked.is_live() && tracked.report->progress.sampling && !tracked.report->progress.held_for);
  };
  Verdict verdict = judge_pods(pods, counts, context).verdict;
  // A sidecar that restarts takes its samples with it for a while, which changes nothing about the job.
  const bool says_less = verdict_ && !verdict_->culprits.empty() && verdict.culprits.empty();
  if (!verdict.failed() || says_less || (verdict.culprits.empty() && !held_->complete)) return;
  verdict_ = std::move(verdict);
}

std::optional<Seconds> SampledStall::update(TrackedPods& pods, const JobMoves& moves, const AttemptContext& context,
                                            const Now& now) {
  if (!moves.is_quiet()) return std::nullopt;
  std::optional<Seconds> held_for;
  bool all_held = true;
  for (const auto& [uid, tracked] : pods) {
    if (!tracked.is_running()) continue;
    const ProgressReport progress = tracked.report ? tracked.report->progress : ProgressReport();
    if (is_held(tracked, moves)) {
      const Seconds since_move = *progress.sampled_at - moves.last().value_or(SteadyTime(-1e9s));
      held_for = std::max(held_for, std::optional(std::min(*progress.held_for, since_move)));
    } else if (!tracked.report) {
      all_held = false;  // a new leader has yet to hear from it
    } else if (tracked.is_live() && progress.can_sample) {
      all_held = false;
      if (progress.sampling && progress.changed_at > moves.printed_at) return std::nullopt;
    }
  }
  if (!held_for) return std::nullopt;

  if (!held_) held_ = {now.steady, *moves.quiet_since};
  const bool complete = all_held || now.steady - held_->since >= kLateSampleSeconds;
  has_news_ |= held_->complete != complete;
  held_->complete = complete;
  if (has_news_ && now.steady - judged_at_ >= rejudge_interval(pods.size())) {
    has_news_ = false;
    judged_at_ = now.steady;
    judge(pods, moves, context);
  }
  return held_for;
}

}  // namespace whichrank::op
