#include "lib/jobs/stored_health.h"

namespace whichrank::jobs {
namespace {

std::optional<WallTime> stored_time(const Json& json, std::string_view key) {
  return parse_time(json_string(json, {key}));
}

FaultyParts stored_parts(const Json& json) {
  FaultyParts parts;
  for (const Json& part : json_array(json, {"parts"})) parts.insert(json_string(part, {}));
  return parts;
}

Json result_json(const AgentResult& result) {
  Json json = {{"status", to_string(result.status)}};
  if (!result.parts.empty()) json["parts"] = result.parts;
  return json;
}

AgentResult stored_result(const Json& json) { return {finding_from_json(json).status, stored_parts(json)}; }

JobsRun stored_jobs(const Json& json) {
  JobsRun jobs{.counted_until = stored_time(json, "until")};
  for (const auto& [day, count] : json_object(json, {"days"}).items()) {
    if (const std::optional<WallTime> time = parse_time(day))
      jobs.by_day[std::chrono::floor<std::chrono::days>(*time)] = json_int(count, {});
  }
  return jobs;
}

}  // namespace

Json to_json(const NodeHealth& health) {
  Json json = {{"boot_id", health.boot_id}, {"fabric", health.fabric_url}, {"had", to_json(health.had)}};
  for (const auto& [check, result] : health.results) json["results"][check] = result_json(result);
  if (health.hardware) json["hardware"] = to_json(*health.hardware);
  if (health.silent_since) json["silent_since"] = format_time(*health.silent_since);
  if (health.vanished_at) json["vanished"] = format_time(*health.vanished_at);
  if (health.jobs_run.counted_until) json["jobs"]["until"] = format_time(*health.jobs_run.counted_until);
  for (const auto& [day, jobs] : health.jobs_run.by_day) json["jobs"]["days"][format_time(day)] = jobs;
  if (health.is_out) json["out"] = true;
  if (health.heard_at) json["heard"] = format_time(*health.heard_at);
  if (health.cleared_at) json["cleared"] = format_time(*health.cleared_at);
  if (health.less_since) json["less_since"] = format_time(*health.less_since);
  for (const auto& [check, fault] : health.faults) {
    json["faults"][check] = {{"message", fault.message},
                             {"since", format_time(fault.since)},
                             {"by_agent", fault.by_agent},
                             {"part", fault.part},
                             {"demoted", fault.demoted}};
  }
  for (const auto& [scope, claim] : health.claims) {
    json["claims"].push_back({{"check", scope.first},
                              {"namespace", scope.second},
                              {"pod", claim.pod},
                              {"parts", claim.parts},
                              {"since", format_time(claim.since)},
                              {"renewed", format_time(claim.renewed)},
                              {"agent_saw", claim.agent_saw ? result_json(*claim.agent_saw) : Json()},
                              {"demoted", claim.demoted}});
  }
  return json;
}

NodeHealth node_health_from_json(const Json& json) {
  NodeHealth health{.fabric_url = json_string(json, {"fabric"}),
                    .boot_id = json_string(json, {"boot_id"}),
                    .silent_since = stored_time(json, "silent_since"),
                    .heard_at = stored_time(json, "heard"),
                    .cleared_at = stored_time(json, "cleared"),
                    .had = equipment_in(json),
                    .vanished_at = stored_time(json, "vanished"),
                    .less_since = stored_time(json, "less_since"),
                    .is_out = json_bool(json, {"out"}),
                    .jobs_run = stored_jobs(json_object(json, {"jobs"}))};
  if (const Json& hardware = json_at(json, {"hardware"}); hardware.is_object())
    health.hardware = protocol::hardware_from_json(hardware);
  for (const auto& [check, result] : json_object(json, {"results"}).items()) {
    if (is_check_id(check)) health.results[check] = stored_result(result);
  }
  for (const auto& [check, fault] : json_object(json, {"faults"}).items()) {
    if (!is_check_id(check)) continue;
    health.faults[check] = {.message = json_string(fault, {"message"}),
                            .since = stored_time(fault, "since").value_or(WallTime()),
                            .by_agent = json_bool(fault, {"by_agent"}),
                            .part = json_string(fault, {"part"}),
                            .demoted = json_bool(fault, {"demoted"})};
  }
  for (const Json& claim : json_array(json, {"claims"})) {
    const CheckScope scope{json_string(claim, {"check"}), json_string(claim, {"namespace"})};
    if (!is_check_id(scope.first) || scope.second.empty()) continue;
    const Json& saw = json_at(claim, {"agent_saw"});
    health.claims[scope] = {.pod = json_string(claim, {"pod"}),
                            .parts = stored_parts(claim),
                            .since = stored_time(claim, "since").value_or(WallTime()),
                            .renewed = stored_time(claim, "renewed").value_or(WallTime()),
                            .agent_saw = saw.is_object() ? std::optional(stored_result(saw)) : std::nullopt,
                            .demoted = json_bool(claim, {"demoted"})};
  }
  return health;
}

}  // namespace whichrank::jobs
