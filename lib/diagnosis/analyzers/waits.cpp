// Who waits for whom, across every process group. A chain of waits ends at a rank that waits for nothing, or at one
// whose GPU never reported the end of work that its peers finished long ago.

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kMostEvidence = 8;

const GroupProgress* head_of(const FlightRecord& trace) {
  return !trace.groups.empty() && trace.groups.front().pending ? &trace.groups.front() : nullptr;
}

const GroupProgress* progress_in(const FlightRecord& trace, std::string_view name) {
  const auto found =
      std::find_if(trace.groups.begin(), trace.groups.end(), [&](const GroupProgress& g) { return g.group == name; });
  return found == trace.groups.end() ? nullptr : &*found;
}

// No member can finish one of these unless all took part. The root of a broadcast can.
bool needs_everyone(const Operation& operation) {
  return operation.name.starts_with("all") || operation.name.starts_with("reduce_scatter");
}

// One operation, and the ranks whose oldest unfinished work it is.
struct Wait {
  const GroupProgress* at = nullptr;
  const FlightRecord* example = nullptr;
  std::vector<int> waiters;
  std::vector<int> absent;  // members that have not reached it
  std::vector<int> idle;    // of those, the ones that wait for nothing
  std::vector<int> frozen;  // and the ones that do not answer, if all other members did
  bool all_dumped = true;
};

class WaitGraph {
 public:
  WaitGraph(const Job& job, const RankStates& states) : job_(job), states_(states) {
    find_overtaken();
    std::map<std::tuple<std::string_view, std::int64_t, int>, Wait> waits;
    for (const auto& [rank, trace] : job.traces) {
      const GroupProgress* head = head_of(*trace);
      if (head == nullptr || stuck.contains(rank)) continue;
      Wait& wait = waits[{head->group, head->pending->sequence, head->pending->peer ? rank : -1}];
      if (wait.waiters.empty()) wait = {head, trace};
      wait.waiters.push_back(rank);
    }
    for (auto& [key, wait] : waits) {
      find_absent(wait);
      all.push_back(std::move(wait));
    }
    // Those nearest to the end of the chain first.
    std::stable_partition(all.begin(), all.end(), [&](const Wait& wait) {
      return !wait.idle.empty() ||
             std::any_of(wait.absent.begin(), wait.absent.end(), [&](int rank) { return stuck.contains(rank); });
    });
  }

  std::vector<Wait> all;
  std::map<int, const GroupProgress*> stuck;     // overtaken by several operations
  std::map<int, const GroupProgress*> trailing;  // by one, which the loss of a peer or a link also brings about

 private:
  struct Leaders {
    std::int64_t exact = 0;
    std::int64_t counted = 0;
    std::size_t members = 0;
    std::map<int, const GroupProgress*> stuck;
    std::map<int, const GroupProgress*> trailing;
  };

  void find_overtaken() {
    std::unordered_map<std::string_view, Leaders> groups;
    for (const auto& [rank, trace] : job_.traces) {
      for (const GroupProgress& group : trace->groups) {
        Leaders& leaders = groups[group.group];
        std::int64_t& most = group.exact ? leaders.exact : leaders.counted;
        most = std::max(most, group.completed);
        ++leaders.members;
      }
    }
    for (const auto& [rank, trace] : job_.traces) {
      for (const GroupProgress& group : trace->groups) {
        if (!group.pending || group.pending->peer || !needs_everyone(*group.pending)) continue;
        Leaders& leaders = groups[group.group];
        const std::int64_t finished = std::max(leaders.exact, leaders.counted <= group.enqueued ? leaders.counted : 0);
        if (finished > group.enqueued || finished < group.pending->sequence) continue;
        (finished > group.pending->sequence ? leaders.stuck : leaders.trailing)[rank] = &group;
      }
    }
    // A rank's groups are in the order of its waits, and the oldest is the one to show.
    const auto adopt = [](auto& all_ranks, const auto& ranks, std::size_t members) {
      if (2 * ranks.size() > members) return;
      for (const auto& [rank, group] : ranks)
        all_ranks[rank] = std::min(all_ranks.try_emplace(rank, group).first->second, group);
    };
    for (const auto& [name, leaders] : groups) {
      adopt(stuck, leaders.stuck, leaders.members);
      adopt(trailing, leaders.trailing, leaders.members);
    }
  }

  bool has_reached(const FlightRecord& other, const Wait& wait) const {
    const Operation& awaited = *wait.at->pending;
    const GroupProgress* head = head_of(other);
    if (awaited.peer)
      return head != nullptr && head->pending->peer == wait.waiters[0] && head->pending->name != awaited.name;
    if (head != nullptr && head->group == wait.at->group && !head->pending->peer &&
        head->pending->sequence == awaited.sequence)
      return true;
    const GroupProgress* progress = progress_in(other, wait.at->group);
    return progress != nullptr && progress->completed >= awaited.sequence &&
           (progress->exact || progress->completed <= wait.at->enqueued);
  }

  void find_absent(Wait& wait) {
    std::vector<int> members;
    if (const auto peer = wait.at->pending->peer) {
      if (*peer >= 0 && *peer <= kMaxRank) members = {*peer};
    } else if (const auto group = job_.groups.find(wait.at->group);
               group != job_.groups.end() && group->second->members.size() <= budget_) {
      members = group->second->members.ranks();
    }
    budget_ -= static_cast<int>(members.size());
    wait.all_dumped = !members.empty();
    bool all_asked = true;
    for (const int rank : members) {
      const auto other = job_.traces.find(rank);
      if (other == job_.traces.end()) {
        wait.all_dumped = false;
        const bool frozen = job_.unresponsive.contains(rank) && !states_.is_waiting(rank);
        all_asked &= frozen;
        if (frozen) wait.frozen.push_back(rank);
      } else if (has_reached(*other->second, wait)) {
        continue;
      } else if (!states_.is_waiting(rank)) {
        wait.idle.push_back(rank);
      }
      wait.absent.push_back(rank);
    }
    if (!all_asked) wait.frozen.clear();
  }

  const Job& job_;
  const RankStates& states_;
  int budget_ = 4 * kMaxRank;  // of members to visit, which forged digests could make endless
};

std::string name_work(const Job& job, const GroupProgress& at) {
  const Operation& operation = *at.pending;
  if (operation.peer) return name_operation(operation.name, {});
  const auto group = job.groups.find(at.group);
  const std::string description = group == job.groups.end() ? "" : group->second->description;
  std::string name = name_operation(operation.name, operation.sequence);
  if (at.group == "0" || description == "default_pg") return name;
  return fmt::format("{} of {}", name, description.empty() ? "group " + at.group : description);
}

std::string at_code(const FlightRecord& trace) { return trace.code.empty() ? "" : ", at " + trace.code; }

void add_chain(const Job& job, const WaitGraph& graph, Hypothesis& hypothesis) {
  for (const Wait& wait : graph.all) {
    if (hypothesis.evidence.size() >= kMostEvidence) break;
    hypothesis.evidence.push_back(
        {.source = wait.example->source,
         .text = fmt::format(
             "{} waited in {}{}{}", upper_first(name_ranks(RankSet(wait.waiters))), name_work(job, *wait.at),
             wait.absent.empty() ? "" : " for " + name_ranks(RankSet(wait.absent)), at_code(*wait.example)),
         .rank = wait.waiters.front(),
         .time = wait.example->newest});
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
  if (!wait.at->pending->peer) return fmt::format("{} entered {}", never, name_work(job, *wait.at));
  return fmt::format("{} matched the {} of rank {}", never, name_work(job, *wait.at), wait.waiters.front());
}

void blame(const Job& job, const RankStates& states, const WaitGraph& graph, bool timed_out, Hypothesis& hypothesis) {
  std::set<int> idle;
  for (const Wait& wait : graph.all) idle.insert(wait.idle.begin(), wait.idle.end());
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
    deed = fmt::format("never finished {}, which other members did", name_work(job, *stuck.begin()->second));
    hypothesis.causes = {"gpu-fault", "program-bug", "link-fault"};
  } else {
    const Wait& wait = *std::find_if(graph.all.begin(), graph.all.end(), [](const Wait& w) { return !w.idle.empty(); });
    deed = not_joined(job, wait, timed_out, guilty.size());
    if (wait.idle.size() < guilty.size()) deed = "stopped taking part in collectives";
    hypothesis.causes = {"slow-rank", "rank-divergence"};
  }
  hypothesis.only_these_causes = true;
  hypothesis.summary = name_suspects(job, hypothesis.culprits) + " " + deed + others_waited(states, guilty, timed_out);
  for (std::size_t i = 0; i < guilty.size() && i < kMostEvidence / 2; ++i) {
    const FlightRecord& trace = *job.traces.at(guilty[i]);
    const auto at = stuck.find(guilty[i]);
    const std::string text = at != stuck.end()
                                 ? fmt::format("Rank {} is still in {}, which other members finished", trace.rank,
                                               name_work(job, *at->second))
                                 : fmt::format("Rank {} waits for nothing{}", trace.rank,
                                               trace.code.empty() ? "" : "; its last call was at " + trace.code);
    hypothesis.evidence.push_back({.source = trace.source, .text = text, .rank = trace.rank, .time = trace.newest});
  }
}

// A process that is stopped, or that holds Python's lock for ever, cannot say where it is.
void blame_frozen(const Job& job, const RankStates& states, const WaitGraph& graph, bool timed_out,
                  Hypothesis& hypothesis) {
  const auto wait = std::find_if(graph.all.begin(), graph.all.end(), [](const Wait& w) { return !w.frozen.empty(); });
  if (wait == graph.all.end()) return;
  // Of several that do not answer, one may be waiting for another, unless they share a pod that froze.
  const std::vector<int> guilty(job.unresponsive.begin(), job.unresponsive.end());
  const auto is_with_first = [&](int rank) { return job.pod_of(rank) == job.pod_of(guilty.front()); };
  if (!std::all_of(guilty.begin(), guilty.end(), is_with_first) || std::ssize(guilty) > states.waiting.size()) return;
  const Pod* pod = job.pod_of(guilty.front());
  if (guilty.size() > 1 && (pod == nullptr || pod->ranks != guilty)) return;

  hypothesis.culprits = guilty.size() == 1 ? suspects_of(job, guilty) : std::vector<Suspect>{{std::nullopt, pod}};
  hypothesis.summary = fmt::format("{} does not answer, and holds up {}{}", name_suspects(job, hypothesis.culprits),
                                   name_work(job, *wait->at), others_waited(states, guilty, timed_out));
  hypothesis.causes = {"frozen-process"};
  hypothesis.only_these_causes = true;
  hypothesis.evidence.push_back(
      {.source = "dump requests",
       .text = upper_first(name_ranks(RankSet(guilty))) + " gave no dump, though the others did",
       .rank = guilty.front()});
}

}  // namespace

std::optional<Hypothesis> explain_waits(const Job& job, const RankStates& states, bool timed_out) {
  const WaitGraph graph(job, states);
  if (graph.all.empty() && graph.stuck.empty()) return std::nullopt;
  Hypothesis hypothesis{.owner = Owner::unknown};
  blame(job, states, graph, timed_out, hypothesis);
  if (hypothesis.culprits.empty() && hypothesis.causes.empty()) blame_frozen(job, states, graph, timed_out, hypothesis);
  add_chain(job, graph, hypothesis);
  if (!hypothesis.culprits.empty()) return hypothesis;

  const auto is_full = [](const Wait& wait) { return wait.all_dumped && wait.absent.empty(); };
  const auto is_traced = [](const Wait& wait) { return wait.all_dumped && wait.idle.empty(); };
  const auto full = std::find_if(graph.all.begin(), graph.all.end(), is_full);
  const Wait& shown = full != graph.all.end() ? *full : graph.all.front();
  const RankSet waiters = full != graph.all.end() || graph.all.size() > 1 ? RankSet(shown.waiters) : states.waiting;
  const char* are_waiting = waiters.size() == 1 ? "is waiting" : "are waiting";
  hypothesis.summary = fmt::format("{} {} in {}", upper_first(name_ranks(waiters)), timed_out ? "waited" : are_waiting,
                                   name_work(job, *shown.at));
  if (full != graph.all.end()) {
    hypothesis.notes.emplace_back(
        "Every member entered that operation, so look at the network and the GPUs before the code.");
    hypothesis.causes = {"stuck-kernel", "link-fault", "gpu-fault", "p2p-broken", "acs-enabled"};
    if (uses_rdma(job)) std::swap(hypothesis.causes[0], hypothesis.causes[1]);
  } else if (std::all_of(graph.all.begin(), graph.all.end(), is_traced)) {
    hypothesis.notes.emplace_back(
        "The ranks wait for each other in a circle: they made their calls in different orders.");
    hypothesis.causes = {"rank-divergence"};
    hypothesis.owner = Owner::code;
  }
  return hypothesis;
}

}  // namespace whichrank::diagnosis
