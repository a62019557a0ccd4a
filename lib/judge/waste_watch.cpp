#include "lib/judge/waste_watch.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/judge/nan_loss.h"

namespace whichrank::judge {
namespace {

constexpr Seconds kRewordingInterval = 10min;  // each rewording is a write for every pod
constexpr std::string_view kStillHolds = " The job still holds ";

bool asks_to_be_ended(const PodView* view) { return view->pod().gpus == 0 || view->pod().on_idle == "end"; }

}  // namespace

void WasteWatch::see(PodSpan pods, const JobEvidence& evidence, const StallDetector& detector,
                     std::optional<WallTime> epoch, const Now& now) {
  found_.reset();
  // Outside a cluster nothing says that a command holds GPUs, and one look at a job shows no duration.
  if (pods.empty() || pods.front()->state->is_local || evidence.is_final) return;
  found_ =
      idle_.find(pods, std::max(evidence.siblings.last_move, detector.moves().last()), detector.alarm_floor(), now);
  if (!found_) found_ = find_nan_loss(pods, detector.alarm_floor(), now);
  if (!found_) return idle_sentence_.clear();
  // What came before the epoch belongs to an earlier incident.
  found_->not_before = std::max(found_->not_before, epoch.value_or(WallTime()));
  found_->began = std::max(found_->began, found_->not_before);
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

bool WasteWatch::is_cleared(const Standing& standing, PodSpan pods, const Now& now) const {
  const Verdict& verdict = *standing.verdict;
  if (found_) return false;
  const auto is_well = [&](const PodView* view) {
    if (view->is_told_to_stop()) return false;
    return verdict.reason == reasons::kLossNaN ? has_finite_loss_again(*view, standing.given_at)
                                               : uses_gpus_again(*view, now.to_steady(standing.given_at));
  };
  // Once the pods that it names have ended, the others show whether the job goes on.
  const std::vector<const PodView*> named = pods_named_by(verdict, pods);
  return std::ranges::any_of(named.empty() ? pods : PodSpan(named), is_well);
}

bool WasteWatch::may_be_ended(std::string_view reason) const {
  return found_ && found_->reason == reason && found_->is_whole && std::ranges::all_of(found_->pods, asks_to_be_ended);
}

bool is_being_ended(PodSpan pods) {
  return std::ranges::any_of(pods, [](const PodView* view) { return view->pod().past_deadline; }) &&
         std::ranges::all_of(pods, asks_to_be_ended);
}

}  // namespace whichrank::judge
