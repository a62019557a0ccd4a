#include "lib/model/pulse.h"

#include <algorithm>

namespace whichrank {
namespace {

constexpr double kLongest = 365 * 86400;

Json age(std::optional<double> time, double now) { return time ? Json(now - *time) : Json(); }

std::optional<double> seconds_at(const Json& json, std::string_view key) {
  const Json& value = json_at(json, {key});
  return value.is_number() ? std::optional(std::clamp(value.get<double>(), 0.0, kLongest)) : std::nullopt;
}

std::optional<double> time_at(const Json& json, std::string_view key, double now) {
  const auto ago = seconds_at(json, key);
  return ago ? std::optional(now - *ago) : std::nullopt;
}

}  // namespace

Json to_json(const Pulse& pulse, double now) {
  return {{"moves", pulse.moves},
          {"printed", age(pulse.printed_at, now)},
          {"changed", age(pulse.changed_at, now)},
          {"quiet", age(pulse.quiet_since, now)},
          {"can_sample", pulse.can_sample},
          {"sampling", pulse.sampling},
          {"held", pulse.held_for ? Json(*pulse.held_for) : Json()},
          {"sampled", age(pulse.sampled_at, now)},
          {"longest_pause", pulse.longest_pause}};
}

Pulse pulse_from_json(const Json& json, double now) {
  return {.moves = json_int(json, {"moves"}),
          .printed_at = time_at(json, "printed", now),
          .changed_at = time_at(json, "changed", now),
          .quiet_since = time_at(json, "quiet", now),
          .can_sample = json_bool(json, {"can_sample"}),
          .sampling = json_bool(json, {"sampling"}),
          .held_for = seconds_at(json, "held"),
          .sampled_at = time_at(json, "sampled", now),
          .longest_pause = seconds_at(json, "longest_pause").value_or(0)};
}

Json to_json(const Guidance& guidance, double now) {
  return {{"sample", guidance.sample ? Json(*guidance.sample) : Json()},
          {"printed", age(guidance.printed_at, now)},
          {"stalled", guidance.stalled},
          {"alarm", guidance.alarm}};
}

Guidance guidance_from_json(const Json& json, double now) {
  const Json& sample = json_at(json, {"sample"});
  return {.sample = sample.is_boolean() ? std::optional(sample.get<bool>()) : std::nullopt,
          .printed_at = time_at(json, "printed", now),
          .stalled = json_bool(json, {"stalled"}),
          .alarm = json_bool(json, {"alarm"})};
}

}  // namespace whichrank
