#include "lib/model/progress.h"

#include <algorithm>

namespace whichrank {
namespace {

constexpr Seconds kLongest = std::chrono::days(365);

Json age(std::optional<SteadyTime> time, SteadyTime now) { return time ? Json((now - *time).count()) : Json(); }

std::optional<Seconds> seconds_at(const Json& json, std::string_view key) {
  const Json& value = json_at(json, {key});
  return value.is_number() ? std::optional(std::clamp(Seconds(value.get<double>()), Seconds(), kLongest))
                           : std::nullopt;
}

std::optional<SteadyTime> time_at(const Json& json, std::string_view key, SteadyTime now) {
  const auto ago = seconds_at(json, key);
  return ago ? std::optional(now - *ago) : std::nullopt;
}

}  // namespace

Json to_json(const ProgressReport& progress, SteadyTime now) {
  return {{"moves", progress.moves},
          {"printed", age(progress.printed_at, now)},
          {"changed", age(progress.changed_at, now)},
          {"quiet", age(progress.quiet_since, now)},
          {"evaluation", progress.prints_evaluation},
          {"can_sample", progress.can_sample},
          {"sampling", progress.sampling},
          {"held", progress.held_for ? Json(progress.held_for->count()) : Json()},
          {"sampled", age(progress.sampled_at, now)},
          {"longest_pause", progress.longest_pause.count()}};
}

ProgressReport progress_from_json(const Json& json, SteadyTime now) {
  return {.moves = json_int(json, {"moves"}),
          .printed_at = time_at(json, "printed", now),
          .changed_at = time_at(json, "changed", now),
          .quiet_since = time_at(json, "quiet", now),
          .prints_evaluation = json_bool(json, {"evaluation"}),
          .can_sample = json_bool(json, {"can_sample"}),
          .sampling = json_bool(json, {"sampling"}),
          .held_for = seconds_at(json, "held"),
          .sampled_at = time_at(json, "sampled", now),
          .longest_pause = seconds_at(json, "longest_pause").value_or(0s)};
}

Json to_json(const SamplingDirective& directive, SteadyTime now) {
  return {{"sample", directive.sample ? Json(*directive.sample) : Json()},
          {"printed", age(directive.printed_at, now)},
          {"stalled", directive.stalled},
          {"alarm", directive.alarm},
          {"longest_pause", directive.longest_pause.count()}};
}

SamplingDirective directive_from_json(const Json& json, SteadyTime now) {
  const Json& sample = json_at(json, {"sample"});
  return {.sample = sample.is_boolean() ? std::optional(sample.get<bool>()) : std::nullopt,
          .printed_at = time_at(json, "printed", now),
          .stalled = json_bool(json, {"stalled"}),
          .alarm = json_bool(json, {"alarm"}),
          .longest_pause = seconds_at(json, "longest_pause").value_or(0s)};
}

}  // namespace whichrank
