#include "lib/judge/waste_watch.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/judge/nan_loss.h"

namespace whichrank::judge {
namespace {

constexpr Seconds kRewordingInterval = 10min;  // each rewording is a write for every pod
// A trainer's closing summary has a finite mean, so the loss is finite again only once it stays so for this long.
constexpr Seconds kFiniteSpan = 3s;
constexpr std::string_view kStillHolds = " The job still holds ";

bool asks_to_be_ended(const PodView* view) { return view->pod().gpus == 0 || view->pod().on_idle == "end"; }

}  // namespace

void WasteWatch::see(PodSpan pods, const JobEvidence& evidence, const StallDetector& detector, const JobStatus& status,
                     const Now& now) {
  found_.reset();
  nan_ended_at_.reset();
  rests_since_.reset();
  // Outside a cluster nothing says that a command holds GPUs, and one look at a job shows no duration.
  if (pods.empty() || pods.front()->state->is_local || evidence.is_final) return;
  const IdleGpus::Job job{.moved_at = std::max(evidence.siblings.last_move, detector.moves().last()),
                          .is_moving = detector.is_moving(),
                          .will_be_sampled = detector.moves().is_quiet() && !status.is_failing(),
                          .alarm = detector.alarm_floor()};
  found_ = idle_.find(pods, job, now);
  see_rest(pods, detector, now.wall);
  if (!found_) found_ = find_nan_loss(pods, detector.alarm_floor(), rested_at_, now);
  if (!found_) return idle_sentence_.clear();
  finite_from_.reset();
  // What came before the epoch belongs to an earlier incident.
  found_->not_before = std::max(found_->not_before, status.memory.epoch.value_or(WallTime()));
  found_->began = std::max(found_->began, found_->not_before);
}

void WasteWatch::see_rest(PodSpan pods, const StallDetector& detector, WallTime now) {
  const std::optional<WallTime> calm_from = std::exchange(calm_from_, std::nullopt);
  if (detector.is_moving() || detector.verdict() || !std::ranges::any_of(pods, &PodView::is_running)) return;
  std::optional<WallTime> last_nan;
  bool has_all_stopped = true;
  for (const PodView* view : pods) {
    if (!view->is_running()) continue;
    if (!view->pod().job.workload.may_idle || !view->evidence.is_live() || view->is_silent) return;
    const NanRun* run = nan_run_of(*view);
    if (run == nullptr) continue;
    last_nan = std::max(last_nan, std::optional(run->last_at));
    has_all_stopped &= has_stopped(*run, detector.alarm_floor(), now);
  }
  calm_from_ = calm_from.value_or(now);
  // A watcher that has restarted may have read no NaN line, so its own time without one counts.
  if (last_nan ? !has_all_stopped : now - *calm_from_ <= detector.alarm_floor()) return;
  rests_since_ = last_nan.value_or(*calm_from_);
  rested_at_ = now;
}

std::optional<WasteWatch::News> WasteWatch::news(const std::optional<Standing>& standing, const Now& now) {
  if (!found_) return std::nullopt;
  Waste waste = *found_;
  const bool is_shown = standing && standing->verdict->reason == waste.reason;
  if (is_shown) {
    if (!worded_at_) worded_at_ = now.steady;  // an earlier judge gave it
    if (now.steady - *worded_at_ < kRewordingInterval) return std::nullopt;
    waste.began = std::clamp(standing->began, waste.not_before, waste.began);
  }
  worded_at_ = now.steady;
  Verdict verdict =
      waste.reason == reasons::kGpusIdle ? explain_idle_gpus(waste, now.wall) : explain_nan_loss(waste, now.wall);
  if (is_shown && verdict.summary == standing->verdict->summary) return std::nullopt;
  return News{std::move(verdict), waste.began};
}

std::optional<Verdict> WasteWatch::with_idle_gpus(const Verdict& failure) {
  const bool is_idle = found_ && found_->reason == reasons::kGpusIdle && found_->is_whole;
  if (!is_idle || failure.summary.find(kStillHolds) != std::string::npos) return std::nullopt;
  if (idle_sentence_.empty()) {
    const double gpus = gpus_of(*found_);
    idle_sentence_ = fmt::format("{}{:g} GPU{}, which no process has used since {}.", kStillHolds, gpus,
                                 gpus == 1 ? "" : "s", format_time(found_->began));
  }
  Verdict verdict = failure;
  verdict.summary += idle_sentence_;
  return verdict;
}

bool WasteWatch::is_cleared(const Standing& standing, PodSpan pods, const Now& now) {
  const std::optional<WallTime> finite_from = std::exchange(finite_from_, std::nullopt);
  if (found_) return false;
  if (rests_since_ && standing.verdict->reason == reasons::kLossNaN) {
    nan_ended_at_ = std::max(*rests_since_, standing.given_at);
    return true;
  }
  // Once the pods that it names have ended, the others show whether the job goes on.
  const std::vector<const PodView*> named = pods_named_by(*standing.verdict, pods);
  std::optional<WallTime> finite_at;
  for (const PodView* view : named.empty() ? pods : PodSpan(named)) {
    if (view->is_told_to_stop()) continue;
    if (standing.verdict->reason == reasons::kGpusIdle) {
      if (uses_gpus_again(*view, now.to_steady(standing.given_at))) return true;
    } else if (has_finite_loss_again(*view, standing.given_at)) {
      finite_at = std::max(finite_at, view->digest()->finite_loss_at);
    }
  }
  if (!finite_at) return false;
  finite_from_ = finite_from.value_or(*finite_at);
  if (*finite_at >= *finite_from_ + kFiniteSpan) nan_ended_at_ = std::min(*finite_from_, now.wall);
  return nan_ended_at_.has_value();
}

bool WasteWatch::may_be_ended(std::string_view reason) const {
  return found_ && found_->reason == reason && found_->is_whole && std::ranges::all_of(found_->pods, asks_to_be_ended);
}

bool is_being_ended(PodSpan pods) {
  return std::ranges::any_of(pods, [](const PodView* view) { return view->pod().past_deadline; }) &&
         std::ranges::all_of(pods, asks_to_be_ended);
}

}  // namespace whichrank::judge
