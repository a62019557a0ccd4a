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

}  // namespace

Json survey_fleet(Fleet fleet, Seconds load_time, bool force,
                  const std::function<void(const std::string&)>& show_progress) {
  std::mutex mutex;
  std::set<std::string> notes(fleet.notes.begin(), fleet.notes.end());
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

  std::set<std::string> without_ports;
  std::set<std::string> all_down;
  in_parallel(fleet.nodes.size(), [&](std::size_t i) {
    Node& node = fleet.nodes[i];
    const Result<Json> ports = client(node).call(kPortsPath, Json::object());
    if (!ports) return note(fmt::format("{} did not answer: {}", node.name, ports.error().message));
    node.ports = names_in(*ports, "active");
    node.down_ports = names_in(*ports, "down");
    node.descriptions = session_from_json(*ports).ends;
    if (!names_in(*ports, "skipped").empty()) {
      note("EFA and iWARP ports were skipped: they do not offer the kind of connection that this test makes.");
    } else if (node.ports.empty()) {
      const std::lock_guard lock(mutex);
      (node.down_ports.empty() ? without_ports : all_down).insert(node.name);
    }
  });
  const auto note_nodes = [&](const std::string& trouble, const std::set<std::string>& names) {
    if (!names.empty()) notes.insert(trouble + shorten(join({names.begin(), names.end()}, ", "), 200) + ".");
  };
  note_nodes("There is no RDMA port to test (see `rdma link`) on ", without_ports);
  note_nodes("Every RDMA port is down on ", all_down);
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
      if (!under_load && load_time > 0s)
        note("Nodes that run GPU pods got the light test, which measures no bandwidth; see --force.");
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
  return report_of(survey, {notes.begin(), notes.end()});
}

}  // namespace whichrank::fabric
