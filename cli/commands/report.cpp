#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "cli/cluster/node_failures.h"
#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/fabric/link.h"
#include "lib/jobs/node_record.h"
#include "lib/jobs/pod.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::array kGroupings = {"namespace", "reason", "owner", "node"};
constexpr std::size_t kMostRows = 10;

using Failures = std::map<std::string, NodeFailures>;

Json median(std::vector<double> seconds) {
  std::ranges::sort(seconds);
  return seconds.empty() ? Json() : Json(seconds[seconds.size() / 2]);
}

// For each Diagnosis, by namespace and name: until when its pods held their GPUs.
std::map<std::string, WallTime> ends_of(const Json& pods, WallTime now) {
  std::map<std::string, WallTime> ends;
  for (const Json& object : pods) {
    const jobs::Pod pod = jobs::pod_of(object);
    WallTime& end = ends[pod.state.kube_namespace + "/" + pod.verdict_label];
    end = std::max(end, pod.peer.finished ? pod.state.ended_at.value_or(WallTime()) : now);
  }
  return ends;
}

void add_jobs(const Json& diagnoses, const std::map<std::string, WallTime>& ends, Json& report) {
  std::map<std::string, std::map<std::string, std::pair<double, int>>> losses;
  std::vector<double> to_verdict;
  std::vector<double> to_recovery;
  double total = 0;
  for (const Json& diagnosis : diagnoses) {
    const Json& status = json_at(diagnosis, {"status"});
    const auto time = [&](std::string_view key) { return parse_time(json_string(status, {key})); };
    const std::string kube_namespace = json_string(diagnosis, {"metadata", "namespace"});
    const WallTime published = time("published").value_or(WallTime());
    const WallTime began = std::min(time("began").value_or(time("when").value_or(published)), published);
    const auto held = ends.find(kube_namespace + "/" + name_of(diagnosis));
    const WallTime end = std::max(published, time("recovered").value_or(held == ends.end() ? published : held->second));
    to_verdict.push_back((published - began).count());
    if (time("recovered")) to_recovery.push_back((end - published).count());

    const double hours = fabric::json_amount(status, "gpus") * ((end - began) / 1h);
    total += hours;
    const std::set<std::string> at_fault = nodes_at_fault(diagnosis);
    const std::array<std::string, kGroupings.size()> names{kube_namespace, json_string(status, {"reason"}),
                                                           json_string(status, {"owner"}),
                                                           at_fault.empty() ? "" : *at_fault.begin()};
    for (std::size_t i = 0; i < names.size(); ++i) {
      auto& [lost, incidents] = losses[kGroupings.at(i)][names.at(i).empty() ? "(none)" : printable(names.at(i))];
      lost += hours;
      ++incidents;
    }
  }
  report["incidents"] = diagnoses.size();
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
  for (const auto& [key, words] : {std::pair{"fault_to_verdict", "a fault to its verdict"},
                                   {"verdict_to_recovery", "a verdict to the job's recovery"},
                                   {"node_fault_to_return", "a node's fault to its return"}}) {
    if (const Json& seconds = report["median_seconds"][key]; !seconds.is_null())
      text += fmt::format("From {} took a median of {:.0f} s.\n", words, seconds.get<double>());
  }
  for (const char* grouping : kGroupings) {
    const Json& rows = report["by"][grouping];
    if (!rows.empty()) text += fmt::format("\nGPU-HOURS   INCIDENTS   by {}\n", grouping);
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
  const Result<Json> pods =
      kubectl.list_widely({"pods", std::string("--selector=") + names::kVerdictLabel}, everywhere);
  if (!pods) return pods.error();
  add_jobs(*diagnoses, ends_of(*pods, wall_now()), report);
  const Json node_objects = kubectl.list({"nodes"}).value_or(Json::array());
  const Failures failures = failures_by_node(*diagnoses, node_objects, wall_now());
  add_nodes(node_objects, failures, report);
  return print_and_exit(options.output == "json" ? dump_json(report, 2) + "\n" : as_text(report, failures), kExitFine);
}

}  // namespace whichrank::cli
