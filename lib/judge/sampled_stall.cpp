#include "lib/judge/sampled_stall.h"

namespace whichrank::judge {
namespace {

// How long to wait for other pods before saying that nobody stands out. One that prints nothing starts to sample later,
// and after a long silence its two samples are 30 s apart.
constexpr Seconds kWaitForLateSamples = 60s;

// Samples from before the last move are of another moment, and with later ones would blame a victim.
bool is_held(const PodEvidence& evidence, const JobMoves& moves) {
  return evidence.is_live() && evidence.report->progress.held_for &&
         evidence.report->progress.sampled_at > moves.last();
}

}  // namespace

void SampledStall::see(const PodView& view) {
  if (!view.has_new_progress) return;
  const ProgressReport& progress = view.evidence.report->progress;
  const ProgressReport earlier = view.earlier_progress.value_or(ProgressReport());
  const bool differs = progress.sampling != earlier.sampling || progress.sampled_at != earlier.sampled_at;
  has_news_ |= (progress.sampling || earlier.sampling) && (differs || view.has_new_digest);
}

bool SampledStall::has_moved(const JobMoves& moves) const {
  return held_ && (moves.printed_at > held_->quiet_since || moves.changed_at > held_->since);
}

void SampledStall::abandon() {
  verdict_.reset();
  held_.reset();
}

void SampledStall::judge(const Rules& rules, PodSpan pods, const JobMoves& moves, const Now& now) {
  const auto counts = [&](const PodView& view) {
    const PodEvidence& evidence = view.evidence;
    return is_held(evidence, moves) ||
           (evidence.is_live() && evidence.report->progress.sampling && !evidence.report->progress.held_for);
  };
  Verdict verdict = judge_pods(rules, pods, now, counts).verdict;
  // A sidecar that restarts takes its samples with it for a while, which changes nothing about the job.
  const bool says_less = verdict_ && !verdict_->culprits.empty() && verdict.culprits.empty();
  if (!verdict.failed() || says_less || (verdict.culprits.empty() && !held_->complete)) return;
  verdict_ = std::move(verdict);
}

std::optional<Seconds> SampledStall::update(const Rules& rules, PodSpan pods, const JobMoves& moves, const Now& now) {
  if (!moves.is_quiet()) return std::nullopt;
  std::optional<Seconds> held_for;
  bool all_held = true;
  for (const PodView* view : pods) {
    const PodEvidence& evidence = view->evidence;
    if (!evidence.is_running()) continue;
    const ProgressReport progress = evidence.report ? evidence.report->progress : ProgressReport();
    if (is_held(evidence, moves)) {
      const Seconds since_move = *progress.sampled_at - moves.last().value_or(SteadyTime(-1e9s));
      held_for = std::max(held_for, std::optional(std::min(*progress.held_for, since_move)));
    } else if (!evidence.report) {
      all_held = false;  // a new leader has yet to hear from it
    } else if (evidence.is_live() && progress.can_sample) {
      all_held = false;
      if (progress.sampling && progress.changed_at > moves.printed_at) return std::nullopt;
    }
  }
  if (!held_for) return std::nullopt;

  if (!held_) held_ = {now.steady, *moves.quiet_since};
  const bool complete = all_held || now.steady - held_->since >= kWaitForLateSamples;
  has_news_ |= held_->complete != complete;
  held_->complete = complete;
  if (has_news_ && now.steady - judged_at_ >= rejudge_interval(pods.size())) {
    has_news_ = false;
    judged_at_ = now.steady;
    judge(rules, pods, moves, now);
  }
  return held_for;
}

}  // namespace whichrank::judge
