#include "lib/model/timed_map.h"

#include "lib/base/text.h"

namespace whichrank {

Json to_json(const TimedMap& map) {
  Json json = {{"at", format_time(map.at)}, {"groups", to_json(map.groups)}};
  if (map.expires) json["expires"] = format_time(*map.expires);
  if (!map.state.empty()) json["state"] = map.state;
  if (!map.source.empty()) json["source"] = map.source;
  if (map.seen_at) json["seen_at"] = format_time(*map.seen_at);
  if (!map.missing.empty()) json["missing"] = map.missing;
  if (map.last_progress) json["last_progress"] = format_time(*map.last_progress);
  if (map.step_time) json["step_seconds"] = map.step_time->count();
  if (map.has_ended) json["ended"] = true;
  return json;
}

TimedMap timed_map_from_json(const Json& json) {
  const Json& step = json_at(json, {"step_seconds"});
  return {.groups = rank_map_from_json(json_at(json, {"groups"})),
          .at = parse_time(json_string(json, {"at"})).value_or(WallTime()),
          .expires = parse_time(json_string(json, {"expires"})),
          .state = printable(json_string(json, {"state"})),
          .source = printable(json_string(json, {"source"})),
          .seen_at = parse_time(json_string(json, {"seen_at"})),
          .missing = printable(json_string(json, {"missing"})),
          .last_progress = parse_time(json_string(json, {"last_progress"})),
          .step_time = step.is_number() && step > 0 ? std::optional(Seconds(step.get<double>())) : std::nullopt,
          .has_ended = json_bool(json, {"ended"})};
}

TimedMap as_of(TimedMap map, WallTime now) {
  if (map.has_ended || map.state == "ended" || now <= map.expires.value_or(map.at + kLifetimeOfUndatedMap)) return map;
  for (RankGroup& group : map.groups) {
    if (group.state == RankGroup::State::unknown) continue;
    group.where = "was " + std::string(to_string(group.state)) + (group.where.empty() ? "" : ", " + group.where);
    group.state = RankGroup::State::unknown;
    group.last_heard = map.at;
  }
  map.state = "unknown";
  map.source.clear();
  map.seen_at = map.at;
  map.missing = "What watches it has stopped renewing this view.";
  return map;
}

}  // namespace whichrank
