#include "cli/render/job_list.h"

namespace whichrank::cli {
namespace {

Json row_as_json(const JobRow& row, const Kubectl& kubectl) {
  const auto text = [](const std::string& value) { return value.empty() ? Json() : Json(value); };
  const auto time = [](std::optional<WallTime> value) { return value ? Json(format_time(*value)) : Json(); };
  const JobHealth& health = row.health;
  return {{"namespace", row.kube_namespace},
          {"kind", row.name.kind->word},
          {"name", row.name.name},
          {"target", row.target()},
          {"owner", text(row.owner)},
          {"queue", text(row.queue)},
          {"pods", row.pods},
          {"gpus", row.gpus},
          {"gpus_known", row.are_gpus_known},
          {"state", health.state},
          {"reason", text(health.reason)},
          {"missing", text(health.missing)},
          {"last_progress", time(health.last_progress)},
          {"step_seconds", health.step_time ? Json(health.step_time->count()) : Json()},
          {"ended", time(row.ended_at)},
          {"watched", to_string(row.coverage.level)},
          {"pods_with_sidecar", row.coverage.by_sidecar},
          {"pods_watched_by_agent", row.coverage.by_agent},
          {"unseen", row.coverage.unseen},
          {"next", text(is_in_trouble(row) ? diagnose_command(row, kubectl) : "")}};
}

}  // namespace

std::string jobs_as_json(const JobList& list, bool is_of_all_namespaces, const Kubectl& kubectl, int indent) {
  Json json = {{"schema", 1},
               {"at", format_time(list.at)},
               {"all_namespaces", is_of_all_namespaces},
               {"notes", list.notes},
               {"jobs", Json::array()}};
  for (const JobRow& row : list.rows) json["jobs"].push_back(row_as_json(row, kubectl));
  return dump_json(json, indent) + "\n";
}

}  // namespace whichrank::cli
