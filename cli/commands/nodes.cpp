#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "cli/cluster/node_failures.h"
#include "cli/cluster/node_status.h"
#include "cli/cluster/objects.h"
#include "cli/commands/commands.h"
#include "cli/render/age.h"
#include "lib/base/text.h"
#include "lib/jobs/node_record.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestNameList = 120;
constexpr std::size_t kMostQuietRows = 20;  // of nodes that are healthy or unknown

struct Node {
  std::string name;
  NodeStatus status;
  std::optional<std::int64_t> gpus;  // empty if its object was not seen
  std::int64_t allocatable_gpus = 0;
  bool has_gpus = false;  // also under DRA, where it advertises none
  bool tainted = false;
  bool cordoned = false;
  jobs::NodeRecord record;
  NodeFailures failures;

  bool is_ill() const { return status.is_ill(); }
  bool is_unknown() const { return status.word() == NodeStatus::Word::unknown; }
  bool repeats() const { return failures.repeats(); }
  bool needs_a_look() const { return is_ill() || tainted || failures.diagnoses > 0; }
};

struct Fleet {
  std::vector<Node> nodes;  // worst first
  std::vector<std::string> notes;
};

Node node_of(const Json& object, const Watchers& watchers) {
  const auto is_ours = [](const Json& taint) { return json_string(taint, {"key"}) == names::kFaultTaint; };
  return {.name = name_of(object),
          .status = node_status_of(object, watchers),
          .gpus = gpus_on(object),
          .allocatable_gpus = allocatable_gpus_on(object),
          .has_gpus = gpus_on(object) > 0 || jobs::equipment_in(jobs::health_on(object)).gpus > 0,
          .tainted = std::ranges::any_of(json_array(object, {"spec", "taints"}), is_ours),
          .cordoned = json_bool(object, {"spec", "unschedulable"}),
          .record = jobs::record_on(object).value_or(jobs::NodeRecord())};
}

std::vector<std::string> notes_on(const Result<Json>& objects, const Result<Json>& diagnoses, bool everywhere) {
  std::vector<std::string> notes;
  if (!objects)
    notes.emplace_back("You may not list nodes, so only those that Diagnoses name are shown, without their health.");
  if (diagnoses && !everywhere) notes.emplace_back("Failures are counted in one namespace only.");
  if (!diagnoses) {
    notes.push_back("No failures are counted: " +
                    (is_absent(diagnoses.error()) ? "the cluster has no Diagnosis type." : diagnoses.error().message));
  }
  return notes;
}

// The result points into `diagnoses`.
std::vector<Node> nodes_of(const Json& objects, const Json& diagnoses, const Watchers& watchers) {
  std::map<std::string, Node> by_name;
  for (const Json& object : objects) by_name.emplace(name_of(object), node_of(object, watchers));
  for (auto& [name, failures] : failures_by_node(diagnoses, objects, wall_now()))
    by_name.try_emplace(name, Node{.name = name}).first->second.failures = std::move(failures);

  // Where no node is known to have a GPU, any may have one.
  const bool some_have_gpus = std::ranges::any_of(by_name, [](const auto& entry) { return entry.second.has_gpus; });
  std::vector<Node> shown;
  for (auto& [name, node] : by_name) {
    if (!some_have_gpus || node.has_gpus || node.needs_a_look()) shown.push_back(std::move(node));
  }
  std::ranges::stable_sort(shown, std::greater(), [](const Node& node) {
    return std::tuple(node.is_ill(), node.repeats(), node.failures.rate().value_or(0), node.failures.jobs.size(),
                      node.failures.diagnoses, node.tainted, node.is_unknown());
  });
  return shown;
}

Watchers read_watchers(const Kubectl& kubectl) {
  const std::string ours = "--selector=app.kubernetes.io/name=whichrank";
  const Result<Json> pods = kubectl.list({"pods", ours, "--all-namespaces"});
  const Result<Json> leases = kubectl.list({"leases", ours, "--all-namespaces"});
  return watchers_of(leases, pods, wall_now());
}

std::string doctor_command(const Kubectl& kubectl) { return kubectl.command() + " whichrank doctor"; }

std::string next_step(const Node& node, const Kubectl& kubectl) {
  if (node.failures.last != nullptr && !node.is_ill()) {
    const std::string kube_namespace = printable(json_string(*node.failures.last, {"metadata", "namespace"}));
    return fmt::format("{} -n {} describe diagnosis {}", kubectl.command(), shell_word(kube_namespace),
                       shell_word(name_of(*node.failures.last)));
  }
  if (node.needs_a_look()) return kubectl.command() + " describe node " + shell_word(node.name);
  return node.is_unknown() ? doctor_command(kubectl) : "";
}

std::string of_last_failure(const Node& node, const char* key) {
  return printable(json_string(*node.failures.last, {"status", key}));
}

std::string as_json(const Fleet& fleet, const Kubectl& kubectl) {
  Json nodes = Json::array();
  for (const Node& node : fleet.nodes) {
    const auto if_seen = [&](const Json& value) { return node.gpus ? value : Json(); };
    Json last;
    if (node.failures.last != nullptr)
      last = {{"reason", of_last_failure(node, "reason")}, {"when", of_last_failure(node, "when")}};
    const std::string& reason = node.status.reason();
    const std::optional<WallTime> since = node.status.since();
    nodes.push_back({{"name", node.name},
                     {"health", to_string(node.status.word())},
                     {"gpus", if_seen(node.gpus.value_or(0))},
                     {"allocatable_gpus", if_seen(node.allocatable_gpus)},
                     {"tainted", if_seen(node.tainted)},
                     {"cordoned", if_seen(node.cordoned)},
                     {"state", if_seen(to_string(node.record.state))},
                     {"fault", node.is_ill() ? reason : ""},
                     {"missing", node.is_unknown() ? reason : ""},
                     {"evidence", node.is_unknown() ? "" : reason},
                     {"since", since ? Json(format_time(*since)) : Json()},
                     {"failures", node.failures.diagnoses},
                     {"jobs", node.failures.jobs},
                     {"repeat_offender", node.repeats()},
                     {"last_failure", last},
                     {"next", next_step(node, kubectl)}});
    add_rate(node.failures, nodes.back());
  }
  return dump_json({{"schema", 1}, {"nodes", nodes}, {"notes", fleet.notes}}, 2) + "\n";
}

std::string health_cell(const Node& node) {
  std::string cell(to_string(node.status.word()));
  if (node.record.holds_node()) cell += fmt::format(",{}", to_string(node.record.state));
  if (node.tainted) cell += ",tainted";
  if (node.cordoned) cell += ",cordoned";
  return cell;
}

std::string gpus_cell(const Node& node) {
  if (!node.gpus) return "?";
  if (node.allocatable_gpus < *node.gpus) return fmt::format("{}/{}", node.allocatable_gpus, *node.gpus);
  return std::to_string(*node.gpus);
}

std::string as_table(const Fleet& fleet) {
  constexpr std::size_t kNodeColumns = 7;
  const auto troubled = static_cast<std::size_t>(std::ranges::count_if(fleet.nodes, &Node::needs_a_look));
  const std::size_t rows = std::min(fleet.nodes.size(), troubled + kMostQuietRows);
  std::vector<std::array<std::string, kNodeColumns>> cells{
      {"NODE", "HEALTH", "GPUS", "FAILURES", "JOBS", "RATE", "LAST FAILURE"}};
  for (const Node& node : std::span(fleet.nodes).first(rows)) {
    const bool has_failed = node.failures.last != nullptr;
    cells.push_back({node.name, health_cell(node), gpus_cell(node), std::to_string(node.failures.diagnoses),
                     std::to_string(node.failures.jobs.size()), has_failed ? rate_text(node.failures) : "-",
                     has_failed ? of_last_failure(node, "reason") + " at " + of_last_failure(node, "when") : "-"});
  }
  std::array<std::size_t, kNodeColumns> widths{};
  for (const auto& row : cells) {
    for (std::size_t i = 0; i + 1 < row.size(); ++i) widths[i] = std::max(widths[i], row[i].size() + 3);
  }
  std::string table;
  for (const auto& row : cells) {
    for (std::size_t i = 0; i < row.size(); ++i) table += fmt::format("{:<{}}", row[i], widths[i]);
    table += "\n";
  }
  const auto rest = std::span(fleet.nodes).subspan(rows);
  const auto unknown = std::ranges::count_if(rest, &Node::is_unknown);
  if (!rest.empty())
    table += fmt::format("and {} more: {} healthy, {} unknown\n", rest.size(), std::ssize(rest) - unknown, unknown);
  return table;
}

// One paragraph for each thing that is missing, since a whole fleet may miss the same.
std::string describe_unknown(const Fleet& fleet, const Kubectl& kubectl) {
  struct Group {
    std::vector<std::string> names;
    std::optional<WallTime> last_heard;
  };
  std::map<std::string, Group> by_reason;
  for (const Node& node : fleet.nodes) {
    if (!node.is_unknown() || !node.gpus) continue;
    Group& group = by_reason[node.status.reason()];
    group.names.push_back(node.name);
    group.last_heard = std::max(group.last_heard, node.status.since());
  }
  std::string text;
  for (const auto& [reason, group] : by_reason) {
    text += fmt::format("\n{} {} unknown. {}", shorten(join(group.names, ", "), kLongestNameList),
                        group.names.size() == 1 ? "is" : "are", reason);
    if (group.last_heard) text += " Last heard " + ago(*group.last_heard, wall_now()) + ".";
    text += "\nNext: " + printable(doctor_command(kubectl)) + "\n";
  }
  return text;
}

std::string as_text(const Fleet& fleet, const Kubectl& kubectl) {
  std::string text = fmt::format("{}: {} unhealthy, {}", counted(fleet.nodes.size(), "node"),
                                 std::ranges::count_if(fleet.nodes, &Node::is_ill),
                                 counted(std::ranges::count_if(fleet.nodes, &Node::repeats), "repeat offender"));
  if (const auto unknown = std::ranges::count_if(fleet.nodes, &Node::is_unknown); unknown > 0)
    text += fmt::format(", {} unknown", unknown);
  text += ".\n";
  for (const std::string& note : fleet.notes) text += note + "\n";
  if (!fleet.nodes.empty()) text += "\n" + as_table(fleet);
  for (const Node& node : fleet.nodes) {
    if (!node.is_ill() && !node.repeats()) continue;
    const std::string fault = node.is_ill() ? node.status.reason() : "";
    const std::set<std::string>& failed = node.failures.jobs;
    text += "\n";
    if (node.is_ill()) text += fmt::format("{} is {}. {}\n", node.name, to_string(node.status.word()), fault);
    if (node.repeats()) {
      text += fmt::format("{} is a repeat offender: it failed {} of the {} jobs that it ran ({}).\n", node.name,
                          failed.size(), node.failures.jobs_run.value_or(0),
                          shorten(join({failed.begin(), failed.end()}, ", "), kLongestNameList));
    }
    if (fault.find("Next: ") == std::string::npos) text += "Next: " + printable(next_step(node, kubectl)) + "\n";
  }
  return text + describe_unknown(fleet, kubectl);
}

}  // namespace

Result<int> nodes(const Kubectl& kubectl, const ReportOptions& options) {
  const Result<Json> objects = kubectl.list({"nodes"});
  if (!objects && !is_forbidden(objects.error())) return objects.error();
  bool everywhere = false;
  const Result<Json> diagnoses = kubectl.list_widely({"diagnoses.whichrank.dev"}, everywhere);
  if (!objects && !diagnoses)
    return Error{"you may not list nodes, and Diagnoses cannot be read: " + diagnoses.error().message};
  const Json none = Json::array();
  const Watchers watchers = objects ? read_watchers(kubectl) : Watchers();
  Fleet fleet{nodes_of(objects ? *objects : none, diagnoses ? *diagnoses : none, watchers),
              notes_on(objects, diagnoses, everywhere)};
  if (objects && watchers.gap && std::ranges::any_of(fleet.nodes, &Node::is_ill))
    fleet.notes.push_back("The faults below may be out of date. " + watchers.gap->missing);
  return print_and_exit(options.output == "json" ? as_json(fleet, kubectl) : as_text(fleet, kubectl), kExitFine);
}

}  // namespace whichrank::cli
