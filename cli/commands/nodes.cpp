#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "lib/base/text.h"
#include "lib/jobs/node_record.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestJobList = 120;
constexpr std::size_t kMostHealthyRows = 20;

struct Node {
  std::string name;
  std::string health = "unknown";  // or healthy, faulty, suspect, not-ready
  std::optional<std::int64_t> gpus;
  bool has_gpus = false;  // also under DRA, where it advertises none
  bool tainted = false;
  bool cordoned = false;
  std::string fault;
  jobs::NodeRecord record;

  std::size_t failures = 0;  // Diagnoses that point here
  std::set<std::string> jobs;
  const Json* last_failure = nullptr;

  bool repeats() const { return jobs.size() > 1; }
  bool is_ill() const { return health != "healthy" && health != "unknown"; }
  bool needs_a_look() const { return is_ill() || tainted || failures > 0; }
};

struct Fleet {
  std::vector<Node> nodes;  // worst first
  std::vector<std::string> notes;
};

Node node_of(const Json& object) {
  const Json& fault = condition_of(object, names::kNodeFault);
  const auto is_ours = [](const Json& taint) { return json_string(taint, {"key"}) == names::kFaultTaint; };
  Node node{.name = name_of(object),
            .health = is_ready(object) ? "healthy" : "not-ready",
            .gpus = gpus_on(object),
            .has_gpus = gpus_on(object) > 0 || jobs::equipment_in(jobs::health_on(object)).gpus > 0,
            .tainted = std::ranges::any_of(json_array(object, {"spec", "taints"}), is_ours),
            .cordoned = json_bool(object, {"spec", "unschedulable"})};
  if (json_string(fault, {"status"}) == "True") {
    node.health = json_string(fault, {"reason"}) == "ReportedByPod" ? "suspect" : "faulty";
    node.fault = printable(json_string(fault, {"message"}));
  } else if (node.is_ill()) {
    node.fault = printable(json_string(condition_of(object, "Ready"), {"message"}));
  }
  node.record = jobs::record_on(object).value_or(jobs::NodeRecord());
  if (node.record.holds_node()) {
    node.health = "faulty";
    node.fault = node.record.note;
  }
  return node;
}

// A bug, a setting or a pre-emption would have struck on any node.
bool may_be_the_node(const Json& status) {
  const std::string owner = json_string(status, {"owner"});
  const bool from_outside = owner == "unknown" && json_string(status, {"action"}) == "resubmit";
  const std::string reason = json_string(status, {"reason"});
  const bool is_the_jobs_own = owner == "unknown" && (reason == "ApplicationError" || reason == "PeerPending");
  // A failure counts even if the job recovered from it. A stall that ended was a long pause.
  const bool was_no_failure =
      json_bool(status, {"withdrawn"}) && (json_bool(status, {"live"}) || json_at(status, {"recovered"}).is_null());
  return !was_no_failure && owner != "code" && owner != "config" && !from_outside && !is_the_jobs_own;
}

std::string when(const Json& diagnosis) { return printable(json_string(diagnosis, {"status", "when"})); }

void count_failures(const Json& diagnoses, std::map<std::string, Node>& nodes) {
  for (const Json& diagnosis : diagnoses) {
    if (!may_be_the_node(json_at(diagnosis, {"status"}))) continue;
    std::set<std::string> blamed;
    for (const Json& culprit : json_array(diagnosis, {"status", "culprits"}))
      blamed.insert(printable(json_string(culprit, {"node"})));
    blamed.erase("");
    for (const std::string& name : blamed) {
      Node& node = nodes.try_emplace(name, Node{.name = name}).first->second;
      ++node.failures;
      node.jobs.insert(printable(json_string(diagnosis, {"metadata", "namespace"}) + "/" +
                                 json_string(diagnosis, {"spec", "job", "name"})));
      if (node.last_failure == nullptr || when(*node.last_failure) < when(diagnosis)) node.last_failure = &diagnosis;
    }
  }
}

Fleet fleet_of(const Result<Json>& objects, const Result<Json>& diagnoses, bool everywhere) {
  Fleet fleet;
  std::map<std::string, Node> nodes;
  if (objects) {
    for (const Json& object : *objects) nodes.emplace(name_of(object), node_of(object));
  } else {
    fleet.notes.emplace_back(
        "You may not list nodes, so only those that Diagnoses name are shown, without their health.");
  }
  if (diagnoses) {
    count_failures(*diagnoses, nodes);
    if (!everywhere) fleet.notes.emplace_back("Failures are counted in one namespace only.");
  } else if (is_absent(diagnoses.error())) {
    fleet.notes.emplace_back("The chart is not installed, so healthy means only Ready, and no failures are counted.");
  } else {
    fleet.notes.push_back("No failures are counted: " + diagnoses.error().message);
  }
  // Where no node is known to have a GPU, any may have one.
  const bool some_have_gpus = std::ranges::any_of(nodes, [](const auto& entry) { return entry.second.has_gpus; });
  for (auto& [name, node] : nodes) {
    if (!some_have_gpus || node.has_gpus || node.needs_a_look()) fleet.nodes.push_back(std::move(node));
  }
  std::ranges::stable_sort(fleet.nodes, std::greater(), [](const Node& node) {
    return std::tuple(node.is_ill(), node.jobs.size(), node.failures, node.tainted);
  });
  return fleet;
}

std::string next_step(const Node& node, const Kubectl& kubectl) {
  if (node.last_failure != nullptr && !node.is_ill()) {
    const std::string place = printable(json_string(*node.last_failure, {"metadata", "namespace"}));
    return fmt::format("{} -n {} describe diagnosis {}", kubectl.command(), shell_word(place),
                       shell_word(name_of(*node.last_failure)));
  }
  return node.needs_a_look() ? kubectl.command() + " describe node " + shell_word(node.name) : "";
}

std::string last_reason(const Node& node) { return printable(json_string(*node.last_failure, {"status", "reason"})); }

std::string as_json(const Fleet& fleet, const Kubectl& kubectl) {
  Json nodes = Json::array();
  for (const Node& node : fleet.nodes) {
    const auto if_seen = [&](const Json& value) { return node.gpus ? value : Json(); };
    Json last;
    if (node.last_failure != nullptr) last = {{"reason", last_reason(node)}, {"when", when(*node.last_failure)}};
    nodes.push_back({{"name", node.name},
                     {"health", node.health},
                     {"gpus", if_seen(node.gpus.value_or(0))},
                     {"tainted", if_seen(node.tainted)},
                     {"cordoned", if_seen(node.cordoned)},
                     {"state", if_seen(to_string(node.record.state))},
                     {"fault", node.fault},
                     {"failures", node.failures},
                     {"jobs", node.jobs},
                     {"repeat_offender", node.repeats()},
                     {"last_failure", last},
                     {"next", next_step(node, kubectl)}});
  }
  return dump_json({{"schema", 1}, {"nodes", nodes}, {"notes", fleet.notes}}, 2) + "\n";
}

std::string as_table(const Fleet& fleet) {
  const auto troubled = static_cast<std::size_t>(std::ranges::count_if(fleet.nodes, &Node::needs_a_look));
  const std::size_t rows = std::min(fleet.nodes.size(), troubled + kMostHealthyRows);
  std::vector<std::array<std::string, 6>> cells{{"NODE", "HEALTH", "GPUS", "FAILURES", "JOBS", "LAST FAILURE"}};
  for (const Node& node : std::span(fleet.nodes).first(rows)) {
    const std::string state = node.record.holds_node() ? fmt::format(",{}", to_string(node.record.state)) : "";
    cells.push_back(
        {node.name, node.health + state + (node.tainted ? ",tainted" : "") + (node.cordoned ? ",cordoned" : ""),
         node.gpus ? std::to_string(*node.gpus) : "?", std::to_string(node.failures), std::to_string(node.jobs.size()),
         node.last_failure != nullptr ? last_reason(node) + " at " + when(*node.last_failure) : "-"});
  }
  std::array<std::size_t, 6> widths{};
  for (const auto& row : cells) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 3);
  }
  std::string table;
  for (const auto& row : cells) {
    for (std::size_t i = 0; i < row.size(); ++i) table += fmt::format("{:<{}}", row[i], widths[i]);
    table += "\n";
  }
  if (rows < fleet.nodes.size()) table += fmt::format("and {} more healthy ones\n", fleet.nodes.size() - rows);
  return table;
}

std::string as_text(const Fleet& fleet, const Kubectl& kubectl) {
  std::string text = fmt::format("{}: {} unhealthy, {}.\n", counted(fleet.nodes.size(), "node"),
                                 std::ranges::count_if(fleet.nodes, &Node::is_ill),
                                 counted(std::ranges::count_if(fleet.nodes, &Node::repeats), "repeat offender"));
  for (const std::string& note : fleet.notes) text += note + "\n";
  if (!fleet.nodes.empty()) text += "\n" + as_table(fleet);
  for (const Node& node : fleet.nodes) {
    if (!node.is_ill() && !node.repeats()) continue;
    text += "\n";
    if (node.is_ill()) text += fmt::format("{} is {}. {}\n", node.name, node.health, node.fault);
    if (node.repeats()) {
      text += fmt::format("{} is a repeat offender: the failures of {} jobs began there ({}).\n", node.name,
                          node.jobs.size(), shorten(join({node.jobs.begin(), node.jobs.end()}, ", "), kLongestJobList));
    }
    if (node.fault.find("Next: ") == std::string::npos) text += "Next: " + printable(next_step(node, kubectl)) + "\n";
  }
  return text;
}

}  // namespace

Result<int> nodes(const Kubectl& kubectl, const ReportOptions& options) {
  const Result<Json> objects = kubectl.list({"nodes"});
  if (!objects && !is_forbidden(objects.error())) return objects.error();
  bool everywhere = false;
  const Result<Json> diagnoses = kubectl.list_widely({"diagnoses.whichrank.dev"}, everywhere);
  if (!objects && !diagnoses)
    return Error{"you may not list nodes, and Diagnoses cannot be read: " + diagnoses.error().message};
  const Fleet fleet = fleet_of(objects, diagnoses, everywhere);
  return print_and_exit(options.output == "json" ? as_json(fleet, kubectl) : as_text(fleet, kubectl), kExitFine);
}

}  // namespace whichrank::cli
