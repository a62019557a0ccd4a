#include "lib/judge/waste.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <unordered_set>

namespace whichrank::judge {

bool is_waste(const Verdict& verdict) {
  return verdict.reason == reasons::kGpusIdle || verdict.reason == reasons::kLossNaN;
}

double gpus_of(const Waste& waste) {
  double gpus = 0;
  for (const PodView* view : waste.pods) gpus += view->pod().gpus;
  return gpus;
}

std::vector<Culprit> culprits_of(const Waste& waste) {
  std::vector<Culprit> culprits;
  culprits.reserve(waste.pods.size());
  for (const PodView* view : waste.pods) culprits.push_back({.pod = view->state->pod, .node = view->state->node});
  return culprits;
}

void sort_by_name(std::vector<const PodView*>& pods) {
  std::ranges::sort(pods, {}, [](const PodView* view) { return std::tie(view->state->index, view->state->pod); });
}

std::string name_pods(const Waste& waste) {
  const std::string& first = waste.pods.front()->state->pod;
  if (waste.pods.size() == 1) return "pod " + first;
  if (waste.pods.size() == 2) return fmt::format("pods {} and {}", first, waste.pods.back()->state->pod);
  return fmt::format("pods {} and {} more", first, waste.pods.size() - 1);
}

std::string gpu_hours_text(double gpus, Seconds held_for) {
  const double tenths = std::floor(10 * gpus * (held_for / 1h));
  if (tenths < 1) return "under 0.1 GPU-hours";
  const double unit = std::pow(10, std::floor(std::log10(tenths)));
  const double hours = std::floor(tenths / unit) * unit / 10;
  return fmt::format("over {:.{}f} GPU-hour{}", hours, hours < 1 ? 1 : 0, hours == 1 ? "" : "s");
}

std::vector<const PodView*> pods_named_by(const Verdict& verdict, PodSpan pods) {
  std::unordered_set<std::string_view> names;
  for (const Culprit& culprit : verdict.culprits) names.insert(culprit.pod);
  std::vector<const PodView*> named;
  std::ranges::copy_if(pods, std::back_inserter(named), [&](const PodView* view) {
    return view->is_running() && (names.empty() || names.contains(view->state->pod));
  });
  return named;
}

}  // namespace whichrank::judge
