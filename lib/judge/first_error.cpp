#include "lib/judge/first_error.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

// A dump that was asked for shows only a moment, so it is no failure until the log agrees.
Digest without_requested_dumps(const PodView& view) {
  Digest digest = *view.digest();
  const ProgressReport& progress = view.evidence.report->progress;
  if (progress.can_sample || progress.sampling) {
    digest.traces.clear();
    digest.unresponsive = {};
    digest.traces_confirmed = false;
  }
  return digest;
}

}  // namespace

void FirstError::update(const Rules& rules, PodSpan pods, SteadyTime now) {
  if (std::ranges::none_of(pods, &PodView::has_new_digest)) return;
  std::vector<Digest> whole;
  std::vector<Digest> unasked;
  std::vector<PodState> states;
  std::int64_t errors = 0;
  std::uint64_t lines = 0;
  needs_progress_ = false;
  for (const PodView* view : pods) {
    if (view->digest() == nullptr) continue;
    whole.push_back(*view->digest());
    unasked.push_back(without_requested_dumps(*view));
    if (!view->state->pod.empty() || view->evidence.preflight) states.push_back(*view->state);
    if (view->evidence.preflight) states.back().findings = view->evidence.preflight->checks;
    for (const Observation& observation : whole.back().observations) {
      errors += observation.weight > 0 ? observation.count : 0;
    }
    lines += whole.back().lines;
    needs_progress_ |= view->logged.has_value();
  }
  if (errors > std::exchange(errors_, errors)) last_error_at_ = now;
  if (lines != std::exchange(lines_, lines)) printed_at_ = now;

  verdict_ = diagnosis::judge(rules.catalogue, unasked, states, rules.policy.print_commands);
  const bool has_dumps = std::ranges::any_of(whole, [](const Digest& digest) { return !digest.traces.empty(); });
  if (verdict_.failed() && has_dumps) {
    verdict_ = diagnosis::judge(rules.catalogue, whole, states, rules.policy.print_commands);
  }
}

}  // namespace whichrank::judge
