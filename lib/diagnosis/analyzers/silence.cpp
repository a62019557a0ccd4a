// A rank that reports a timeout was waiting. The one that it waited for has nothing to report.

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <set>

#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {
namespace {

using State = RankStates::State;

bool is_counter(const Event& event) {
  return event.rule->fact == Fact::progress_report && event.relevance != Event::Relevance::later_attempt;
}

// Pods with a waiting process whose rank is not known: any of their ranks may be that one.
std::set<const Pod*> pods_with_nameless_waiters(const Job& job) {
  struct Count {
    std::set<int> named;
    std::set<std::pair<std::optional<int>, std::string>> nameless;
  };
  std::map<const Pod*, Count> counts;
  for (const Event& event : job.events) {
    if (!event.shows_waiting()) continue;
    Count& count = counts[event.pod];
    if (event.rank) {
      count.named.insert(*event.rank);
    } else if (event.seen->pid) {
      count.nameless.emplace(event.seen->pid, event.seen->host);
    }
  }
  std::set<const Pod*> pods;
  for (const auto& [pod, count] : counts) {
    if (count.named.empty() || count.nameless.size() > count.named.size()) pods.insert(pod);
  }
  return pods;
}

// In a pasted excerpt, a rank is silent because its lines were left out.
bool is_whole(const Job& job, const Pod& pod) {
  constexpr std::uint64_t kShortestFailedRun = 40;
  return pod.has_output() && !pod.digest->excerpt && (job.members > 1 || pod.digest->lines >= kShortestFailedRun);
}

// Ranks that PyTorch asked for their counters, and that had not enqueued what the world was waiting in.
std::vector<int> ranks_behind(const Job& job, const RankStates& states) {
  std::optional<std::int64_t> awaited;
  for (const Event& event : job.events) {
    if (!is_counter(event) || event.field("sequence").empty()) continue;
    if (event.field("group") != "0") return {};
    awaited = std::max(awaited, event.number("sequence"));
  }
  std::vector<int> ranks;
  for (const Event& event : job.events) {
    if (is_counter(event) && event.rank && states.ranks[*event.rank] == State::idle && event.number("enqueued") >= 0 &&
        event.number("enqueued") < awaited) {
      ranks.push_back(*event.rank);
    }
  }
  return RankSet(std::move(ranks)).ranks();
}

struct Silent {
  std::vector<int> ranks;
  std::vector<const Pod*> pods;  // whose ranks are not known
  std::vector<int> unseen;
  std::size_t largest_pod = 1;
  bool pods_unseen = false;
};

Silent find_silent(const Job& job, const RankStates& states) {
  const std::set<const Pod*> nameless = pods_with_nameless_waiters(job);
  Silent silent;
  for (int rank = 0; rank < job.world_size; ++rank) {
    if (states.is_waiting(rank)) continue;
    const Pod* pod = job.pod_of(rank);
    const bool heard =
        pod != nullptr && !nameless.contains(pod) && (is_whole(job, *pod) || states.ranks[rank] == State::idle);
    (heard ? silent.ranks : silent.unseen).push_back(rank);
  }
  std::set<const Pod*> waiting;
  for (const Event& event : job.events) {
    if (event.shows_waiting()) waiting.insert(event.pod);
  }
  for (const Pod& pod : job.pods) {
    silent.largest_pod = std::max(silent.largest_pod, pod.ranks.size());
    if (!pod.is_member || !pod.ranks.empty() || waiting.contains(&pod)) continue;
    if (is_whole(job, pod)) {
      silent.pods.push_back(&pod);
    } else if (pod.digest == nullptr) {
      silent.pods_unseen = true;
    }
  }
  if (std::all_of(job.pods.begin(), job.pods.end(), [](const Pod& pod) { return pod.ranks.empty(); }))
    silent.unseen.clear();
  return silent;
}

std::vector<Suspect> sole_silent(const Job& job, const Silent& silent) {
  if (silent.pods_unseen) return {};
  if (silent.ranks.empty() && silent.pods.size() == 1 && silent.unseen.size() <= silent.largest_pod) {
    return {{silent.unseen.size() == 1 && silent.largest_pod == 1 ? std::optional(silent.unseen[0]) : std::nullopt,
             silent.pods[0]}};
  }
  if (silent.ranks.empty() || !silent.pods.empty() || !silent.unseen.empty()) return {};
  if (silent.ranks.size() == 1) return suspects_of(job, silent.ranks);
  const Pod* pod = job.pod_of(silent.ranks.front());
  if (pod->ranks == silent.ranks && job.members > 1) return {{std::nullopt, pod}};
  return {};
}

}  // namespace

RankStates::RankStates(const Job& job) : ranks(job.world_size, State::unseen) {
  const auto raise = [&](int rank, State state) {
    if (rank < job.world_size) ranks[rank] = std::max(ranks[rank], state);
  };
  for (const Pod& pod : job.pods) {
    if (!pod.has_output()) continue;
    for (const int rank : pod.ranks) raise(rank, State::quiet);
    if (pod.outlived_a_wait) continue;
    if (pod.digest->waiting.size() > std::ssize(pod.ranks) + 64 || job.earlier_runs.leaves_out_part_of(*pod.digest))
      continue;
    for (const int rank : pod.digest->waiting.ranks()) raise(rank, State::waiting);
  }
  for (const Event& event : job.events) {
    if (!event.rank) continue;
    raise(*event.rank, event.shows_waiting() ? State::waiting : State::quiet);
    if (is_counter(event) && event.number("enqueued") >= 0) {
      raise(*event.rank, event.number("enqueued") > event.number("completed") ? State::waiting : State::idle);
    }
  }
  for (const auto& [rank, trace] : job.traces) {
    raise(rank, !trace->groups.empty() && trace->groups.front().pending ? State::waiting : State::quiet);
  }
  std::vector<int> list;
  for (int rank = 0; rank < job.world_size; ++rank) {
    if (is_waiting(rank)) list.push_back(rank);
  }
  waiting = RankSet(std::move(list));
}

std::optional<Hypothesis> explain_silence(const Job& job, const RankStates& states, const std::string& what_happened) {
  // In a job that is being sampled, a rank with no dump may only be slow to write it.
  if (job.sampled && std::none_of(job.events.begin(), job.events.end(), std::mem_fn(&Event::shows_waiting))) return {};
  const Silent silent = find_silent(job, states);
  const std::vector<int> behind = ranks_behind(job, states);
  const int waiting = states.waiting.size();
  Hypothesis hypothesis{.owner = Owner::unknown};
  if (!behind.empty() && std::ssize(behind) <= waiting &&
      (silent.unseen.empty() ? behind == silent.ranks : behind.size() == 1 && waiting > 1)) {
    hypothesis.culprits = suspects_of(job, behind);
    hypothesis.summary =
        fmt::format("{}; {} never entered it.", what_happened, lower_first(name_suspects(job, hypothesis.culprits)));
    hypothesis.causes = {"slow-rank", "rank-divergence"};
    hypothesis.only_these_causes = true;
    return hypothesis;
  }
  hypothesis.culprits = sole_silent(job, silent);
  const Pod* const pod = hypothesis.culprits.empty() ? nullptr : hypothesis.culprits.front().pod;
  const bool succeeded = pod != nullptr && pod->state != nullptr && pod->state->outcome == PodOutcome::succeeded;
  if (succeeded || (pod != nullptr && pod->finished && pod->ranks.size() <= 1)) {
    hypothesis.summary = fmt::format("{}; {} had finished early, and left.", what_happened,
                                     lower_first(name_suspects(job, hypothesis.culprits)));
    hypothesis.owner = Owner::code;
    hypothesis.causes = {"rank-divergence"};
    return hypothesis;
  }
  if (!hypothesis.culprits.empty()) {
    hypothesis.summary = fmt::format("{}; {} alone reported nothing.", what_happened,
                                     lower_first(name_suspects(job, hypothesis.culprits)));
    return hypothesis;
  }
  if (!silent.ranks.empty())
    hypothesis.notes.push_back(upper_first(name_ranks(RankSet(silent.ranks))) + " reported nothing.");
  if (!silent.unseen.empty() && waiting > 0) {
    hypothesis.notes.push_back("The evidence lacks the output of " + name_ranks(RankSet(silent.unseen)) + ".");
  }
  return hypothesis.notes.empty() ? std::nullopt : std::optional(hypothesis);
}

}  // namespace whichrank::diagnosis
