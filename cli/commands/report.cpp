#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "cli/cluster/node_failures.h"
#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/fabric/link.h"
#include "lib/jobs/incident_record.h"
#include "lib/jobs/node_record.h"

namespace whichrank::cli {
namespace {

constexpr std::array kGroupings = {"namespace", "job_owner", "reason", "owner", "node"};
constexpr std::size_t kMostRows = 10;
constexpr Seconds kOldestFreshCount = 10min;  // an open incident is counted once a minute, unless there are hundreds

using Failures = std::map<std::string, NodeFailures>;

Json median(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return seconds.empty() ? Json() : Json(seconds[seconds.size() / 2]);
}

std::optional<WallTime> status_time(const Json& diagnosis, std::string_view key) {
  return parse_time(json_string(diagnosis, {"status", key}));
}

// One Diagnosis, as far as it is counted.
struct Incident {
  const Json& diagnosis;
  WallTime began;
  WallTime published;
  jobs::IncidentRecord record;
};

// Only what is stored counts, so that no sum depends on which pods are left.
Incident incident_in(const Json& diagnosis) {
  const WallTime published = status_time(diagnosis, "published").value_or(WallTime());
  const WallTime when = status_time(diagnosis, "when").value_or(published);
  const WallTime began = std::min(status_time(diagnosis, "began").value_or(when), published);
  if (auto stored = jobs::stored_incident(diagnosis)) return {diagnosis, began, published, *std::move(stored)};

  const std::optional<WallTime> recovered = status_time(diagnosis, "recovered");
  jobs::IncidentRecord record = jobs::incident_until(began, std::max(published, recovered.value_or(published)),
                                                     fabric::json_amount(json_at(diagnosis, {"status"}), "gpus"));
  record.state = jobs::IncidentRecord::State::over;
  record.is_lower_bound = !recovered;
  return {diagnosis, began, published, std::move(record)};
}

void add_window(const std::vector<Incident>& incidents, Json& report) {
  report["window"] = {{"since", nullptr}, {"kept_hours", nullptr}};
  if (incidents.empty()) return;
  report["window"]["since"] = format_time(std::ranges::min_element(incidents, {}, &Incident::began)->began);
  const Incident& latest =
      *std::ranges::max_element(incidents, {}, [](const Incident& each) { return each.record.counted_until; });
  const std::optional<WallTime> expires = parse_time(json_string(latest.diagnosis, {"spec", "expires"}));
  if (expires > latest.record.counted_until)
    report["window"]["kept_hours"] = std::round((*expires - latest.record.counted_until) / 1h);
}

void add_open(const std::vector<Incident>& incidents, WallTime now, Json& report) {
  int open = 0;
  int stale = 0;
  double gpus = 0;
  for (const Incident& incident : incidents) {
    if (incident.record.state != jobs::IncidentRecord::State::open) continue;
    ++open;
    gpus += incident.record.gpus_held;
    stale += now - incident.record.counted_until > kOldestFreshCount ? 1 : 0;
  }
  report["open"] = {{"incidents", open}, {"gpus_held", gpus}};
  if (stale > 0) {
    report["notes"].push_back(
        fmt::format("The operator has not lately counted {} of the open incidents, so their "
                    "hours are too low. Next: kubectl whichrank doctor",
                    stale));
  }
  const auto bounded =
      std::ranges::count_if(incidents, [](const Incident& each) { return each.record.is_lower_bound; });
  if (bounded > 0) {
    report["notes"].push_back(
        fmt::format("The end of {} was not seen. Only the hours that are known count.", counted(bounded, "incident")));
  }
}

void add_jobs(const std::vector<Incident>& incidents, Json& report) {
  std::map<std::string, std::map<std::string, std::pair<double, int>>> losses;
  std::vector<double> to_verdict;
  std::vector<double> to_recovery;
  double total = 0;
  std::int64_t occurrences = 0;
  for (const auto& [diagnosis, began, published, record] : incidents) {
    const Json& status = json_at(diagnosis, {"status"});
    to_verdict.push_back((published - began).count());
    if (const std::optional<WallTime> recovered = status_time(diagnosis, "recovered"))
      to_recovery.push_back((std::max(*recovered, published) - published).count());

    const double hours = Seconds(record.gpu_seconds) / 1h;
    total += hours;
    occurrences += record.count;
    const std::set<std::string> at_fault = nodes_at_fault(diagnosis);
    const std::array<std::string, kGroupings.size()> names{
        json_string(diagnosis, {"metadata", "namespace"}), json_string(diagnosis, {"spec", "job", "owner"}),
        json_string(status, {"reason"}), json_string(status, {"owner"}), at_fault.empty() ? "" : *at_fault.begin()};
    for (std::size_t i = 0; i < names.size(); ++i) {
      auto& [lost, count] = losses[kGroupings.at(i)][names.at(i).empty() ? "(none)" : printable(names.at(i))];
      lost += hours;
      ++count;
    }
  }
  report["incidents"] = incidents.size();
  report["occurrences"] = occurrences;
  report["gpu_hours_lost"] = total;
  report["median_seconds"]["fault_to_verdict"] = median(to_verdict);
  report["median_seconds"]["verdict_to_recovery"] = median(to_recovery);
  for (const char* grouping : kGroupings) {
    std::vector<std::pair<std::string, std::pair<double, int>>> rows(losses[grouping].begin(), losses[grouping].end());
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second; });
    Json& list = report["by"][grouping] = Json::array();
    for (const auto& [name, loss] : rows)
      list.push_back({{"name", name}, {"gpu_hours_lost", loss.first}, {"incidents", loss.second}});
  }
}

void add_nodes(const Json& nodes, const Failures& failures, Json& report) {
  for (Json& row : report["by"]["node"]) {
    if (const auto found = failures.find(json_string(row, {"name"})); found != failures.end())
      add_rate(found->second, row);
  }
  std::vector<double> to_return;
  for (const Json& node : nodes) {
    const std::optional<jobs::NodeRecord> record = jobs::record_on(node);
    if (record && record->state == jobs::NodeState::in_service)
      to_return.push_back((record->since - record->began).count());
  }
  report["median_seconds"]["node_fault_to_return"] = median(to_return);
}

std::string as_text(const Json& report, const Failures& failures) {
  std::string text = fmt::format("{:.1f} GPU-hours were lost in {}.\n", report["gpu_hours_lost"].get<double>(),
                                 counted(report["incidents"], "incident"));
  if (const Json& open = report["open"]; open["incidents"] != 0) {
    text += fmt::format("Still open: {}, holding {:g} GPUs.\n", open["incidents"].get<int>(),
                        open["gpus_held"].get<double>());
  }
  if (const Json& window = report["window"]; !window["since"].is_null()) {
    const Json& kept = window["kept_hours"];
    text += fmt::format("The first began at {}. Each counts until its Diagnosis expires{}.\n",
                        window["since"].get<std::string>(),
                        kept.is_null() ? "" : fmt::format(", {:g} hours after its end", kept.get<double>()));
  }
  for (const auto& [key, words] : {std::pair{"fault_to_verdict", "a fault to its verdict"},
                                   {"verdict_to_recovery", "a verdict to the job's recovery"},
                                   {"node_fault_to_return", "a node's fault to its return"}}) {
    if (const Json& seconds = report["median_seconds"][key]; !seconds.is_null())
      text += fmt::format("From {} took a median of {:.0f} s.\n", words, seconds.get<double>());
  }
  for (const char* grouping : kGroupings) {
    const Json& rows = report["by"][grouping];
    std::string heading = grouping;
    std::ranges::replace(heading, '_', ' ');
    if (!rows.empty()) text += fmt::format("\nGPU-HOURS   INCIDENTS   by {}\n", heading);
    for (std::size_t i = 0; i < std::min(rows.size(), kMostRows); ++i) {
      const std::string name = rows[i]["name"];
      const std::string rate =
          rows[i].contains("jobs_run") ? " (jobs failed: " + rate_text(failures.at(name)) + ")" : "";
      text += fmt::format("{:>9.1f}   {:>9}   {}{}\n", rows[i]["gpu_hours_lost"].get<double>(),
                          rows[i]["incidents"].get<int>(), name, rate);
    }
    if (rows.size() > kMostRows) text += fmt::format("and {} more\n", rows.size() - kMostRows);
  }
  for (const Json& note : report["notes"]) text += "Note: " + note.get<std::string>() + "\n";
  return text;
}

}  // namespace

Result<int> report(const Kubectl& kubectl, const ReportOptions& options) {
  bool everywhere = false;
  const Result<Json> diagnoses = kubectl.list_widely({"diagnoses.whichrank.dev"}, everywhere);
  if (!diagnoses) return diagnoses.error();
  Json report = {{"schema", 1}, {"notes", Json::array()}};
  if (!everywhere) report["notes"].push_back("This is of one namespace only.");
  const auto has_no_gpus = [](const Json& diagnosis) { return json_at(diagnosis, {"status", "gpus"}).is_null(); };
  if (const auto old = std::ranges::count_if(*diagnoses, has_no_gpus); old > 0) {
    report["notes"].push_back(fmt::format("An earlier release wrote {} of them, without the number of GPUs.", old));
  }
  std::vector<Incident> incidents;
  for (const Json& diagnosis : *diagnoses) {
    Incident incident = incident_in(diagnosis);
    if (incident.record.state != jobs::IncidentRecord::State::paused) incidents.push_back(std::move(incident));
  }
  if (const std::size_t paused = diagnoses->size() - incidents.size(); paused > 0) {
    report["notes"].push_back(
        fmt::format("Not counted yet: {} that may be a checkpoint.", counted(paused, "long pause")));
  }
  add_jobs(incidents, report);
  add_window(incidents, report);
  add_open(incidents, wall_now(), report);
  const Json node_objects = kubectl.list({"nodes"}).value_or(Json::array());
  const Failures failures = failures_by_node(*diagnoses, node_objects, wall_now());
  add_nodes(node_objects, failures, report);
  return print_and_exit(options.output == "json" ? dump_json(report, 2) + "\n" : as_text(report, failures), kExitFine);
}

}  // namespace whichrank::cli
