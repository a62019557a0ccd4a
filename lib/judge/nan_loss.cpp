#include "lib/judge/nan_loss.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::judge {
namespace {

// A loss scale that halves at each overflow is down from 2^32 to 1 in fewer steps than these.
constexpr std::int64_t kManyNanSteps = 40;
constexpr std::int64_t kLeastNumberedPrints = 3;
constexpr std::int64_t kLeastUnnumberedPrints = 10;
// The job still prints it if its last line is no older than so many of the gaps between its lines, or than kFreshNan.
constexpr double kGapsOfFreshNan = 3;
constexpr Seconds kFreshNan = 1min;

bool has_long_nan_run(const PodView& view, Seconds alarm, WallTime counts_from, WallTime now) {
  const NanRun* run = nan_run_of(view);
  if (run == nullptr || !view.evidence.is_live() || view.is_silent || view.is_told_to_stop()) return false;
  const bool is_many = run->steps > 0 ? run->steps >= kManyNanSteps && run->prints >= kLeastNumberedPrints
                                      : run->prints >= kLeastUnnumberedPrints;
  const Seconds span = run->last_at - std::max(run->first_at, counts_from);
  return is_many && span > alarm && !has_stopped(*run, std::min(alarm, kFreshNan), now);
}

}  // namespace

const NanRun* nan_run_of(const PodView& view) {
  const Digest* digest = view.digest();
  return digest != nullptr && digest->nan_run ? &*digest->nan_run : nullptr;
}

bool has_stopped(const NanRun& run, Seconds patience, WallTime now) {
  const Seconds gap = Seconds(run.last_at - run.first_at) / std::max<std::int64_t>(run.prints, 1);
  return now - run.last_at > std::max(patience, kGapsOfFreshNan * gap);
}

void quote_nan_run(const PodView& view, Verdict& verdict) {
  const NanRun& run = *nan_run_of(view);
  verdict.evidence.push_back({run.source, run.line, run.text.empty() ? "(a loss that is not finite)" : run.text,
                              run.prints, view.state->pod, std::nullopt, run.first_at});
}

std::optional<Waste> find_nan_loss(PodSpan pods, Seconds alarm, WallTime counts_from, const Now& now) {
  Waste waste{.reason = reasons::kLossNaN, .began = WallTime::max()};
  for (const PodView* view : pods) {
    if (!has_long_nan_run(*view, alarm, counts_from, now.wall)) continue;
    waste.pods.push_back(view);
    if (nan_run_of(*view)->first_at >= waste.began) continue;
    waste.began = nan_run_of(*view)->first_at;
    waste.not_before = std::max(view->pod().up_since, view->digest()->finite_loss_at).value_or(WallTime());
  }
  if (waste.pods.empty()) return std::nullopt;
  waste.not_before = std::max(waste.not_before, counts_from);

  // Most pods print no loss. One that prints a finite loss trains a model of its own, as in a sweep.
  waste.is_whole = std::ranges::none_of(
      pods, [&](const PodView* view) { return has_finite_loss_again(*view, waste.began + alarm / 2); });
  if (waste.is_whole) {
    waste.pods.clear();
    std::ranges::copy_if(pods, std::back_inserter(waste.pods), &PodView::is_running);
  }
  sort_by_name(waste.pods);
  return gpus_of(waste) > 0 ? std::optional(std::move(waste)) : std::nullopt;
}

bool has_finite_loss_again(const PodView& view, WallTime time) {
  return view.digest() != nullptr && nan_run_of(view) == nullptr && view.digest()->finite_loss_at > time;
}

Verdict explain_nan_loss(const Waste& waste, WallTime now) {
  const PodView& printer = **std::ranges::min_element(waste.pods, {}, [](const PodView* view) {
    return nan_run_of(*view) != nullptr ? nan_run_of(*view)->first_at : WallTime::max();
  });
  const NanRun& run = *nan_run_of(printer);
  const double gpus = gpus_of(waste);
  // A watcher that has restarted may not have read the first of them.
  const bool has_first_line = std::chrono::abs(run.first_at - waste.began) < kFlushMargin;
  Verdict verdict{.reason = reasons::kLossNaN,
                  .kind = VerdictKind::stall,
                  .owner = Owner::code,
                  .certainty = Certainty::likely,
                  .last_step = printer.digest()->last_step};
  if (!waste.is_whole) verdict.culprits = culprits_of(waste);
  verdict.summary =
      fmt::format("The loss{} has been NaN or infinite since {}{}, while it trains on with {:g} GPU{} ({} so far).",
                  waste.is_whole ? " of the job" : " of " + name_pods(waste), format_time(waste.began),
                  run.first_step && has_first_line ? fmt::format(" (step {})", *run.first_step) : "", gpus,
                  gpus == 1 ? "" : "s", gpu_hours_text(gpus, now - waste.began));
  quote_nan_run(printer, verdict);
  verdict.next = fmt::format(
      "Stop it, and resume from a checkpoint from before then, with a lower learning rate or without the batch at "
      "which it began. Its output: kubectl -n {} logs {}",
      shell_word(printer.state->kube_namespace), shell_word(printer.state->pod));
  return verdict;
}

}  // namespace whichrank::judge
