#include "lib/jobs/incident_record.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "lib/base/text.h"

namespace whichrank::jobs {
namespace {

constexpr auto kIncidentStates = std::to_array<std::string_view>({"paused", "open", "over"});

Json word_or_null(const std::string& word) { return word.empty() ? Json() : Json(word); }

Json moment_or_null(const std::optional<WallTime>& time) { return time ? Json(format_time(*time)) : Json(); }

double amount_in(const Json& incident, std::string_view key) {
  const Json& value = json_at(incident, {key});
  return value.is_number() ? std::max(value.get<double>(), 0.0) : 0;
}

// A patch replaces a list whole, so its entries need no nulls.
Json occurrence_json(const Occurrence& occurrence) {
  Json json = {{"id", occurrence.id}, {"job_key", occurrence.job_key}, {"began", format_time(occurrence.began)}};
  if (occurrence.culprit.rank) json["rank"] = *occurrence.culprit.rank;
  if (!occurrence.culprit.pod.empty()) json["pod"] = occurrence.culprit.pod;
  if (!occurrence.culprit.node.empty()) json["node"] = occurrence.culprit.node;
  if (occurrence.recovered) json["recovered"] = format_time(*occurrence.recovered);
  return json;
}

Occurrence occurrence_in(const Json& json) {
  const std::int64_t rank = json_int(json, {"rank"}, -1);
  return {.id = json_string(json, {"id"}),
          .job_key = json_string(json, {"job_key"}),
          .culprit = {.rank = rank >= 0 && rank <= kMaxRank ? std::optional<int>(rank) : std::nullopt,
                      .pod = printable(json_string(json, {"pod"})),
                      .node = printable(json_string(json, {"node"}))},
          .began = parse_time(json_string(json, {"began"})).value_or(WallTime()),
          .recovered = parse_time(json_string(json, {"recovered"}))};
}

}  // namespace

Json to_json(const IncidentRecord& incident) {
  Json occurrences = Json::array();
  for (const Occurrence& occurrence : incident.occurrences) occurrences.push_back(occurrence_json(occurrence));
  return {{"state", kIncidentStates.at(static_cast<std::size_t>(incident.state))},
          {"gpus_held", incident.gpus_held},
          {"gpu_seconds", incident.gpu_seconds},
          {"gpu_hours", std::round(incident.gpu_seconds / 36) / 100},
          {"counted_until", format_time(incident.counted_until)},
          {"ended", moment_or_null(incident.ended)},
          {"how", word_or_null(incident.how)},
          {"by", word_or_null(incident.by)},
          {"lower_bound", incident.is_lower_bound},
          {"stall", word_or_null(incident.stall)},
          {"fault", word_or_null(incident.fault)},
          {"count", incident.count},
          {"occurrences", std::move(occurrences)}};
}

std::optional<IncidentRecord> stored_incident(const Json& diagnosis) {
  const Json& json = json_at(diagnosis, {"status", "incident"});
  if (!json.is_object()) return std::nullopt;
  const auto* const state = std::ranges::find(kIncidentStates, json_string(json, {"state"}));
  IncidentRecord incident{.state = state == kIncidentStates.end()
                                       ? IncidentRecord::State::over
                                       : static_cast<IncidentRecord::State>(state - kIncidentStates.begin()),
                          .gpus_held = amount_in(json, "gpus_held"),
                          .gpu_seconds = amount_in(json, "gpu_seconds"),
                          .counted_until = parse_time(json_string(json, {"counted_until"})).value_or(WallTime()),
                          .ended = parse_time(json_string(json, {"ended"})),
                          .how = printable(json_string(json, {"how"})),
                          .by = printable(json_string(json, {"by"})),
                          .is_lower_bound = json_bool(json, {"lower_bound"}),
                          .stall = printable(json_string(json, {"stall"})),
                          .fault = json_string(json, {"fault"}),
                          .count = std::max<std::int64_t>(json_int(json, {"count"}), 1)};
  for (const Json& entry : json_array(json, {"occurrences"})) incident.occurrences.push_back(occurrence_in(entry));
  return incident;
}

IncidentRecord incident_until(WallTime began, WallTime known_until, double gpus) {
  return {.gpu_seconds = gpus * std::max((known_until - began).count(), 0.0), .counted_until = known_until};
}

}  // namespace whichrank::jobs
