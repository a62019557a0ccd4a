#include "lib/recording/events.h"

#include <fmt/core.h>

#include <array>

namespace whichrank::recording {
namespace {

constexpr int kEventSchema = 1;

std::string_view phase_word(judge::Phase phase) {
  constexpr std::array kWords = {"running", "stalled", "collecting", "failed", "recovered", "ended"};
  return kWords.at(static_cast<std::size_t>(phase));
}

// A live verdict's sentences hold durations and counts, which change all the time.
std::string change_key(const Verdict* verdict) {
  if (verdict == nullptr) return "";
  std::string key =
      fmt::format("{} {} {} {} {}", verdict->reason, to_string(verdict->kind), to_string(verdict->certainty),
                  verdict->waiting_code, verdict->kind == VerdictKind::failure ? verdict->summary : "");
  key += heading_of(*verdict) + verdict->culprit_place;
  for (const Culprit& culprit : verdict->culprits) key += to_text(culprit);
  return key;
}

}  // namespace

std::string EventLines::next(const judge::JobStatus& status, const Now& now) {
  const Verdict* slowdown = status.slowdown ? &*status.slowdown : nullptr;
  std::string key = fmt::format("{} {} {}|{}", phase_word(status.phase), to_string(status.state.word()),
                                change_key(status.verdict()), change_key(slowdown));
  if (key == last_key_) return "";
  last_key_ = std::move(key);

  const auto verdict_or_null = [](const Verdict* verdict) { return verdict ? whichrank::to_json(*verdict) : Json(); };
  const std::optional<SteadyTime> seen_at = status.state.seen_at();
  const Json event = {{"schema", kEventSchema},
                      {"time", unix_seconds(now.wall)},
                      {"phase", phase_word(status.phase)},
                      {"state", to_string(status.state.word())},
                      {"source", to_string(status.state.source())},
                      {"seen_at", seen_at ? Json(unix_seconds(now.to_wall(*seen_at))) : Json()},
                      {"missing", status.state.missing()},
                      {"verdict", verdict_or_null(status.verdict())},
                      {"slowdown", verdict_or_null(slowdown)}};
  return dump_json(event) + "\n";
}

}  // namespace whichrank::recording
