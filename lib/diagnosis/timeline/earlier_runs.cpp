#include "lib/diagnosis/timeline/earlier_runs.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/evidence/log/rerun_detector.h"

namespace whichrank::diagnosis {
namespace {

bool is_certainly_earlier(const Observation& seen) {
  const auto found = seen.fields.find(field::kEarlierRun);
  return found != seen.fields.end() && found->second == field::kCertain;
}

}  // namespace

// All pods or none: a pod whose earlier failure alone was left out would look like the silent culprit.
// Often one pod alone prints steps, so its certainty counts for the pods that only show a start.
EarlierRuns::EarlierRuns(std::span<const Digest* const> digests) {
  bool is_certain = false;
  bool is_dated = false;
  bool certain_pod_fails = false;
  bool some_pod_shows_no_start = false;
  for (const Digest* digest : digests) {
    bool has_certain = false;
    bool has_earlier = false;
    bool fails = false;
    for (const Observation& seen : digest->observations) {
      if (seen.weight == 0) continue;
      is_dated = is_dated || seen.fields.contains(kBetweenRunsField);
      const bool is_earlier = seen.fields.contains(field::kEarlierRun);
      has_certain = has_certain || is_certainly_earlier(seen);
      has_earlier = has_earlier || is_earlier;
      fails = fails || (!is_earlier && !seen.handled);
      if (is_earlier && (heaviest_ == nullptr || seen.weight > heaviest_->weight)) heaviest_ = &seen;
    }
    is_certain = is_certain || has_certain;
    certain_pod_fails = certain_pod_fails || (has_certain && fails);
    some_pod_shows_no_start = some_pod_shows_no_start || (fails && !has_earlier && digest->lines > 0);
  }
  are_left_out_ = is_certain && (is_dated || certain_pod_fails || !some_pod_shows_no_start);
}

bool EarlierRuns::leaves_out(const Observation& seen) const {
  return are_left_out_ && seen.fields.contains(field::kEarlierRun);
}

bool EarlierRuns::leaves_out_part_of(const Digest& digest) const {
  return are_left_out_ &&
         std::ranges::any_of(digest.observations, [&](const Observation& seen) { return leaves_out(seen); });
}

std::string EarlierRuns::note(bool job_failed) const {
  if (heaviest_ == nullptr || (!are_left_out_ && !job_failed)) return "";
  const std::string place = fmt::format("{}, {}:{}", heaviest_->reason, heaviest_->source, heaviest_->line);
  if (are_left_out_)
    return fmt::format("The log holds several runs. An earlier one failed ({}); this verdict is on the last.", place);
  return fmt::format("A program starts after a failure ({}). If that is a later run, give only its lines.", place);
}

}  // namespace whichrank::diagnosis
