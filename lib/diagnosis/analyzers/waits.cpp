// What the wait graph says of the ranks' dumps, across every process group.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/waits/from_dumps.h"
#include "lib/waits/wait_graph.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostEvidence = 8;

using waits::Wait;
using waits::WaitGraph;

const FlightRecord& first_waiter(const Job& job, const Wait& wait) { return *job.traces.at(wait.waiters.front()); }

std::string name_work(const Job& job, const GroupProgress& at) {
  const Operation& operation = *at.pending;
  if (operation.peer) return name_operation(operation.name, {});
  const auto group = job.groups.find(at.group);
  const std::string description = group == job.groups.end() ? "" : group->second->description;
  std::string name = name_operation(operation.name, operation.sequence);
  if (at.group == "0" || description == "default_pg") return name;
  return fmt::format("{} of {}", name, description.empty() ? "group " + at.group : description);
}

std::string name_work(const Job& job, const Wait& wait) {
  return name_work(job, *waits::head_of(first_waiter(job, wait)));
}

// For an entry of WaitGraph::stuck.
std::string name_work(const Job& job, const std::pair<const int, std::size_t>& stuck) {
  return name_work(job, job.traces.at(stuck.first)->groups[stuck.second]);
}

std::string at_code(const FlightRecord& trace) { return trace.code.empty() ? "" : ", at " + trace.code; }

void add_chain(const Job& job, const WaitGraph& graph, Hypothesis& hypothesis) {
  for (const Wait& wait : graph.waits) {
    if (hypothesis.evidence.size() >= kMostEvidence) break;
    hypothesis.evidence.push_back(
        {.source = first_waiter(job, wait).source,
         .text = fmt::format(
             "{} waited in {}{}{}", upper_first(name_ranks(RankSet(wait.waiters))), name_work(job, wait),
             wait.absent.empty() ? "" : " for " + name_ranks(RankSet(wait.absent)), at_code(first_waiter(job, wait))),
         .rank = wait.waiters.front(),
         .time = first_waiter(job, wait).newest});
  }
}

std::string others_waited(const RankStates& states, const std::vector<int>& guilty, bool timed_out) {
  std::vector<int> ranks = states.waiting.ranks();
  std::erase_if(ranks, [&](int rank) { return std::binary_search(guilty.begin(), guilty.end(), rank); });
  if (ranks.empty()) return ".";
  const char* verb = timed_out ? "waited" : ranks.size() == 1 ? "is waiting" : "are waiting";
  return fmt::format("; {} {}.", name_ranks(RankSet(std::move(ranks))), verb);
}

std::string not_joined(const Job& job, const Wait& wait, bool timed_out, std::size_t subjects) {
  const char* not_yet = subjects > 1 ? "have not" : "has not";
  const char* never = timed_out ? "never" : not_yet;
  if (!wait.transfer) return fmt::format("{} entered {}", never, name_work(job, wait));
  return fmt::format("{} matched the {} of rank {}", never, name_work(job, wait), wait.waiters.front());
}

void blame(const Job& job, const RankStates& states, const WaitGraph& graph, bool timed_out, Hypothesis& hypothesis) {
  std::set<int> idle;
  for (const Wait& wait : graph.waits) idle.insert(wait.idle.begin(), wait.idle.end());
  // When most ranks are idle, the odd one out is rather the rank that made a call.
  if (std::ssize(idle) > states.waiting.size()) {
    hypothesis.causes = {"rank-divergence"};
    idle.clear();
  }
  const bool all_dumped = std::ssize(job.traces) == job.world_size;
  const auto& stuck =
      graph.stuck.empty() && idle.empty() && all_dumped && graph.trailing.size() == 1 ? graph.trailing : graph.stuck;
  std::set<int> ends = idle;
  for (const auto& [rank, at] : stuck) ends.insert(rank);
  const std::vector<int> guilty(ends.begin(), ends.end());
  if (guilty.empty()) return;

  hypothesis.culprits = suspects_of(job, guilty);
  std::string deed;
  if (idle.empty()) {
    deed = fmt::format("never finished {}, which other members did", name_work(job, *stuck.begin()));
    hypothesis.causes = {"gpu-fault", "program-bug", "link-fault"};
  } else {
    const Wait& wait =
        *std::find_if(graph.waits.begin(), graph.waits.end(), [](const Wait& w) { return !w.idle.empty(); });
    deed = not_joined(job, wait, timed_out, guilty.size());
    if (wait.idle.size() < guilty.size()) deed = "stopped taking part in collectives";
    hypothesis.causes = {"slow-rank", "rank-divergence"};
  }
  hypothesis.only_these_causes = true;
  hypothesis.summary = name_suspects(job, hypothesis.culprits) + " " + deed + others_waited(states, guilty, timed_out);
  for (std::size_t i = 0; i < guilty.size() && i < kMostEvidence / 2; ++i) {
    const FlightRecord& trace = *job.traces.at(guilty[i]);
    const auto at = stuck.find(guilty[i]);
    const std::string text =
        at != stuck.end()
            ? fmt::format("Rank {} is still in {}, which other members finished", trace.rank, name_work(job, *at))
            : fmt::format("Rank {} waits for nothing{}", trace.rank,
                          trace.code.empty() ? "" : "; its last call was at " + trace.code);
    hypothesis.evidence.push_back({.source = trace.source, .text = text, .rank = trace.rank, .time = trace.newest});
  }
}

// A process that is stopped, or that holds Python's lock for ever, cannot say where it is.
void blame_frozen(const Job& job, const RankStates& states, const WaitGraph& graph, bool timed_out,
                  Hypothesis& hypothesis) {
  const auto wait =
      std::find_if(graph.waits.begin(), graph.waits.end(), [](const Wait& w) { return !w.frozen.empty(); });
  if (wait == graph.waits.end()) return;
  // Of several that do not answer, one may be waiting for another, unless they share a pod that froze.
  const std::vector<int> guilty(job.unresponsive.begin(), job.unresponsive.end());
  const auto is_with_first = [&](int rank) { return job.pod_of(rank) == job.pod_of(guilty.front()); };
  if (!std::all_of(guilty.begin(), guilty.end(), is_with_first) || std::ssize(guilty) > states.waiting.size()) return;
  const Pod* pod = job.pod_of(guilty.front());
  if (guilty.size() > 1 && (pod == nullptr || pod->ranks != guilty)) return;

  hypothesis.culprits = guilty.size() == 1 ? suspects_of(job, guilty) : std::vector<Suspect>{{std::nullopt, pod}};
  hypothesis.summary = fmt::format("{} does not answer, and holds up {}{}", name_suspects(job, hypothesis.culprits),
                                   name_work(job, *wait), others_waited(states, guilty, timed_out));
  hypothesis.causes = {"frozen-process"};
  hypothesis.only_these_causes = true;
  hypothesis.evidence.push_back(
      {.source = "dump requests",
       .text = upper_first(name_ranks(RankSet(guilty))) + " gave no dump, though the others did",
       .rank = guilty.front()});
}

}  // namespace

std::optional<Hypothesis> explain_waits(const Job& job, const RankStates& states, bool timed_out) {
  const WaitGraph graph =
      waits::build_wait_graph(waits::positions_from_dumps(job.traces, job.groups, job.unresponsive, states.waiting));
  if (graph.waits.empty() && graph.stuck.empty()) return std::nullopt;
  Hypothesis hypothesis{.owner = Owner::unknown};
  blame(job, states, graph, timed_out, hypothesis);
  if (hypothesis.culprits.empty() && hypothesis.causes.empty()) blame_frozen(job, states, graph, timed_out, hypothesis);
  add_chain(job, graph, hypothesis);
  if (!hypothesis.culprits.empty()) return hypothesis;

  const auto is_full = [](const Wait& wait) { return wait.is_all_seen && wait.absent.empty(); };
  const auto is_traced = [](const Wait& wait) { return wait.is_all_seen && wait.idle.empty(); };
  const auto full = std::find_if(graph.waits.begin(), graph.waits.end(), is_full);
  const Wait& shown = full != graph.waits.end() ? *full : graph.waits.front();
  const RankSet waiters = full != graph.waits.end() || graph.waits.size() > 1 ? RankSet(shown.waiters) : states.waiting;
  const char* are_waiting = waiters.size() == 1 ? "is waiting" : "are waiting";
  hypothesis.summary = fmt::format("{} {} in {}", upper_first(name_ranks(waiters)), timed_out ? "waited" : are_waiting,
                                   name_work(job, shown));
  if (full != graph.waits.end()) {
    hypothesis.notes.emplace_back(
        "Every member entered that operation, so look at the network and the GPUs before the code.");
    hypothesis.causes = {"stuck-kernel", "link-fault", "gpu-fault", "p2p-broken", "acs-enabled"};
    if (uses_rdma(job)) std::swap(hypothesis.causes[0], hypothesis.causes[1]);
  } else if (std::all_of(graph.waits.begin(), graph.waits.end(), is_traced)) {
    hypothesis.notes.emplace_back(
        "The ranks wait for each other in a circle: they made their calls in different orders.");
    hypothesis.causes = {"rank-divergence"};
    hypothesis.owner = Owner::code;
  }
  return hypothesis;
}

}  // namespace whichrank::diagnosis
