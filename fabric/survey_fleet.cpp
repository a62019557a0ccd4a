#include <fmt/core.h>

#include <atomic>
#include <mutex>
#include <ranges>
#include <set>
#include <thread>

#include "fabric/fleet.h"
#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/fabric/report.h"
#include "lib/kube/fabric_client.h"

namespace whichrank::fabric {
namespace {

constexpr std::size_t kPairsAtOnce = 256;
constexpr Seconds kCallTimeout = 20s;
constexpr std::size_t kMostNotes = 20;
constexpr const char* kSkippedPortsNote =
    "EFA and iWARP ports were skipped: they do not offer the kind of connection that this test makes.";

void in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> threads(std::min(count, kPairsAtOnce));
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    });
  }
}

std::vector<std::string> names_in(const Json& ports, std::string_view key) {
  std::vector<std::string> names;
  for (const Json& name : json_array(ports, {key})) names.push_back(printable(json_string(name, {})));
  return names;
}

// Why the survey will miss some or all of a node's ports.
std::optional<Untested> why_untested(const Node& node, bool has_skipped_ports, std::int64_t expected_ports) {
  const auto found = std::ssize(node.ports) + std::ssize(node.down_ports);
  if (node.ports.empty() && !node.down_ports.empty())
    return Untested{
        {}, "Every RDMA port is down.", "On the node run `rdma link`, and check the cables and switch ports."};
  if (found == 0 && has_skipped_ports)
    return Untested{{}, kSkippedPortsNote, "Test them with their vendor's tools, and name only the other nodes here."};
  if (found == 0)
    return Untested{
        {}, "There is no RDMA port to test.", "On the node run `rdma link`, and see that the driver is loaded."};
  if (found < expected_ports && !has_skipped_ports) {
    return Untested{{},
                    "There are fewer RDMA ports than before.",
                    "On the node run `rdma link`. If that is meant, run `kubectl whichrank release` on the node."};
  }
  return std::nullopt;
}

// Nodes with one reason share an entry.
void add_untested_node(const std::string& name, Untested reason, std::vector<Untested>& untested) {
  auto entry = std::ranges::find(untested, reason.summary, &Untested::summary);
  if (entry == untested.end()) entry = untested.insert(entry, std::move(reason));
  entry->nodes.insert(std::ranges::lower_bound(entry->nodes, name), name);
}

}  // namespace

Json survey_fleet(Fleet fleet, Seconds load_time, bool force,
                  const std::function<void(const std::string&)>& show_progress) {
  std::mutex mutex;
  std::set<std::string> notes;
  const auto note = [&](std::string text) {
    const std::lock_guard lock(mutex);
    if (notes.size() < kMostNotes) notes.insert(std::move(text));
  };
  // A kept connection spares a handshake in each round, but a large fleet's would take too much memory.
  std::map<std::string, kube::FabricClient> kept;
  for (const Node& node : fleet.nodes | std::views::take(kPairsAtOnce))
    kept.try_emplace(node.name, fleet.endpoints.at(node.name), kCallTimeout);
  const auto client = [&](const Node& node) {
    return kept.contains(node.name) ? kept.at(node.name)
                                    : kube::FabricClient(fleet.endpoints.at(node.name), kCallTimeout);
  };

  std::vector<std::optional<Untested>> reasons(fleet.nodes.size());
  std::vector<char> has_answered(fleet.nodes.size());
  in_parallel(fleet.nodes.size(), [&](std::size_t i) {
    Node& node = fleet.nodes[i];
    const Result<Json> ports = client(node).call(kPortsPath, Json::object());
    if (!ports) {
      reasons[i] = {
          {}, "The agent did not answer; the notes say why.", "Restart it, and see that its port can be reached."};
      return note(fmt::format("{} did not answer: {}", node.name, ports.error().message));
    }
    has_answered[i] = 1;
    node.ports = names_in(*ports, "active");
    node.down_ports = names_in(*ports, "down");
    node.descriptions = session_from_json(*ports).ends;
    const bool has_skipped_ports = !names_in(*ports, "skipped").empty();
    if (has_skipped_ports) note(kSkippedPortsNote);
    const auto expected = fleet.expected_ports.find(node.name);
    reasons[i] = why_untested(node, has_skipped_ports, expected == fleet.expected_ports.end() ? 0 : expected->second);
  });
  // A node that never had an RDMA port is no part of the fabric, unless no node has one.
  const bool has_fabric = std::ranges::any_of(fleet.nodes, [](const Node& node) { return !node.ports.empty(); });
  for (std::size_t i = 0; i < fleet.nodes.size(); ++i) {
    const Node& node = fleet.nodes[i];
    const bool is_outside_fabric =
        has_fabric && has_answered[i] != 0 && node.down_ports.empty() && !fleet.expected_ports.contains(node.name);
    if (const auto& reason = reasons[i]; reason && !is_outside_fabric)
      add_untested_node(node.name, *reason, fleet.untested);
  }
  std::erase_if(fleet.nodes, [](const Node& node) { return node.ports.empty() && node.down_ports.empty(); });

  Survey survey(std::move(fleet.nodes));
  for (std::vector<Survey::Test> tests = survey.next_round(); !tests.empty(); tests = survey.next_round()) {
    const bool is_repeat = survey.rounds() > survey.planned_rounds();
    show_progress(fmt::format("Round {}{}: {}", survey.rounds(),
                              is_repeat ? ", to repeat what failed" : fmt::format(" of {}", survey.planned_rounds()),
                              counted(tests.size(), "pair")));
    in_parallel(tests.size(), [&](std::size_t i) {
      const Node& a = survey.nodes()[tests[i].a];
      const Node& b = survey.nodes()[tests[i].b];
      const bool under_load = load_time > 0s && (force || (!a.is_busy && !b.is_busy));
      if (!under_load && load_time > 0s) note(kLightTestNote);
      const auto measured =
          kube::test_pair(client(a), client(b), survey.pairs_of(tests[i]), under_load ? load_time : 0s);
      if (!measured)
        return note(fmt::format("A test between {} and {} did not run: {}", a.name, b.name, measured.error().message));
      for (const Measurement& port : *measured) {
        if (port.result == Delivery::untested)
          note(fmt::format("{} was not tested between {} and {}: {}.", port.port, a.name, b.name, port.detail));
      }
      const std::lock_guard lock(mutex);
      survey.add(tests[i], *measured, under_load);
    });
  }
  return report_of(survey, std::move(fleet.untested), {notes.begin(), notes.end()});
}

}  // namespace whichrank::fabric
