#include "lib/stall/explain.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/output.h"
#include "lib/base/text.h"

namespace whichrank::stall {
namespace {

using Kind = Standstill::Kind;
using Rank = JobRanks::Rank;

constexpr std::size_t kMostGroups = 16;
constexpr std::size_t kMostPodsNamed = 3;

using Pods = std::vector<const PodActivity*>;

std::string label_of(const Call& call) {
  return call.number > 0 ? fmt::format("{} #{}", call.name, call.number) : call.name;
}

// The live ranks of these silent pods' last reports.
RankGroup last_ranks_of(const JobRanks& job, const Pods& pods) {
  RankGroup group;
  std::vector<int> numbers;
  for (const PodActivity* pod : pods) {
    group.last_heard = std::max(group.last_heard, std::optional(pod->silence->heard_at_wall));
    if (pod->silence->last == nullptr) continue;
    for (const RankActivity& rank : pod->silence->last->activity().ranks) {
      if (rank.has_exited) continue;
      ++group.count;
      if (const std::optional<int> number = job.number_of(rank)) numbers.push_back(*number);
    }
  }
  group.ranks = RankSet(std::move(numbers));
  return group;
}

// "pod llm-2 (node gpu-07, ranks 16-23)", "node gpu-07", "pods llm-2, llm-3 (nodes gpu-07, gpu-08)"
std::string name_pods(const Pods& pods, const RankSet& ranks = {}) {
  std::vector<std::string> parts;
  const auto add = [&](const char* noun, std::string_view PodActivity::* member) {
    std::set<std::string_view> names;
    for (const PodActivity* pod : pods) names.insert(pod->*member);
    names.erase("");
    if (names.empty()) return;
    std::vector<std::string> shown(names.begin(),
                                   std::next(names.begin(), static_cast<long>(std::min(names.size(), kMostPodsNamed))));
    const std::size_t more = names.size() - shown.size();
    parts.push_back(fmt::format("{}{} {}{}", noun, names.size() > 1 ? "s" : "", join(shown, ", "),
                                more > 0 ? fmt::format(" and {} more", more) : ""));
  };
  add("pod", &PodActivity::pod);
  add("node", &PodActivity::node);
  if (!ranks.empty()) parts.push_back(name_of(RankGroup{.ranks = ranks}));
  if (parts.empty()) return "a peer";
  return parts.size() == 1 ? parts[0] : fmt::format("{} ({})", parts[0], join({parts.begin() + 1, parts.end()}, ", "));
}

// What no fresh report shows.
RankMap missing_ranks(const JobRanks& job) {
  RankMap groups;
  int unseen = job.unseen_ranks;
  if (!job.silent_pods.empty()) {
    groups.push_back(last_ranks_of(job, job.silent_pods));
    groups.back().where = name_pods(job.silent_pods) + " stopped reporting";
    unseen -= groups.back().count;
  }
  unseen -=
      static_cast<int>(std::ranges::count_if(job.ranks, [](const Rank& r) { return r.seen->communicators.empty(); }));
  if (!job.unheard_pods.empty()) {
    groups.push_back({.count = std::max(unseen, 0), .where = "no report from " + name_pods(job.unheard_pods)});
  } else if (unseen > 0) {
    groups.push_back({.count = unseen, .where = "their NCCL calls are not counted"});
  }
  if (groups.empty() && job.ranks.empty()) groups.push_back({.where = "no rank is running"});
  return groups;
}

std::string why_unknown(const Rank& rank) {
  if (rank.activity().is_overdue) return "has made no NCCL call of late";
  const bool has_settled = !rank.counted_at() && rank.stack() != nullptr && rank.stack()->is_settled;
  return has_settled ? "its stack has not changed of late" : "no fresh counters or stack";
}

RankSet numbers_of(const JobRanks& job, const std::vector<int>& places) {
  std::vector<int> numbers;
  for (const int place : places) {
    if (job.ranks[place].number) numbers.push_back(*job.ranks[place].number);
  }
  return RankSet(std::move(numbers));
}

// "in __getitem__ (data.py:41), in a loader worker, reading a file"
std::string whereabouts(const Rank& rank) {
  const Stack* stack = rank.stack();
  if (stack == nullptr) return "";
  std::vector<std::string> parts;
  if (!stack->place.empty()) parts.push_back("in " + stack->place);
  if (!stack->call.empty()) parts.push_back("calling " + stack->call);
  if (stack->in_loader) parts.emplace_back(stack->in_loader_worker ? "in a loader worker" : "in its data loader");
  if (stack->holds_gil && stack->state == Stack::State::busy) parts.emplace_back("holding the GIL");
  if (!stack->doing.empty()) parts.push_back(stack->doing);
  return join(parts, ", ");
}

std::string name_one(const Rank& rank) {
  if (rank.number) return to_text(rank.who());
  const std::string where = to_text(rank.who());
  return fmt::format("process {}{}", rank.seen->pid, where.empty() ? "" : " of " + where);
}

// "Rank 19 (pod llm-2), like 3 others,"
std::string name_culprits(const JobRanks& job, const Standstill& standstill) {
  const std::size_t others = standstill.culprits.size() - 1;
  return upper_first(name_one(job.ranks[standstill.culprits.front()])) +
         (others == 0 ? "" : fmt::format(", like {},", counted(others, "other")));
}

std::string who_waits(const Standstill& standstill, std::string_view for_whom = "") {
  const std::size_t count = standstill.waiting.size();
  return fmt::format("{} {}{}{}", counted(count, "rank"), count == 1 ? "waits" : "wait", for_whom,
                     standstill.call.name.empty() ? "" : " in " + label_of(standstill.call));
}

void explain_silent_pods(const JobRanks& job, const Standstill& standstill, std::string_view kube_namespace,
                         Verdict& verdict) {
  const Pods& pods = standstill.silent_pods;
  const RankGroup last = last_ranks_of(job, pods);
  verdict.reason = reasons::kPeerSilent;
  verdict.silent = last.ranks;
  verdict.summary = fmt::format(
      "{} stopped reporting at {}, and {}.", upper_first(name_pods(pods, last.ranks)), format_time(*last.last_heard),
      standstill.blames_silent_pods ? who_waits(standstill, pods.size() == 1 ? " for it" : " for them")
                                    : who_waits(standstill) + "; the evidence does not single out a node");
  const std::string node(pods.front()->node);
  std::string next = fmt::format("Check that {} is up and reachable", node.empty() ? "its node" : "node " + node);
  if (!kube_namespace.empty() && !node.empty()) next += ": kubectl describe node " + shell_word(node);
  verdict.causes = {{.id = "node-failure", .why = "The node stopped, or lost its network.", .next = next}};
  if (!standstill.blames_silent_pods) return;
  verdict.owner = Owner::node;
  verdict.certainty = Certainty::likely;
  std::set<Culprit> culprits;
  for (const PodActivity* pod : pods) {
    const RankSet ranks = last_ranks_of(job, {pod}).ranks;
    culprits.insert({ranks.size() == 1 ? std::optional(ranks.ranks().front()) : std::nullopt, std::string(pod->pod),
                     std::string(pod->node)});
  }
  verdict.culprits.assign(culprits.begin(), culprits.end());
}

std::vector<std::string> notes_on_missing_evidence(const JobRanks& job, const Standstill& standstill) {
  std::vector<std::string> notes;
  for (const RankGroup& group : missing_ranks(job)) {
    if (group.last_heard && standstill.silent_pods.size() == job.silent_pods.size()) continue;
    notes.push_back(
        fmt::format("Nothing is known of {}: {}.", group.count > 0 ? name_of(group) : "some ranks", group.where));
  }
  if (std::ranges::any_of(job.ranks, [](const Rank& rank) { return rank.activity().is_truncated; }))
    notes.emplace_back("Some ranks or communicators did not fit in their pod's report, so a wait may be missing.");
  return notes;
}

const RankGroup* largest_group(const RankMap& groups) {
  const auto size = [](const RankGroup& group) { return group.state == RankGroup::State::waiting ? group.count : 0; };
  return groups.empty() ? nullptr : &*std::ranges::max_element(groups, {}, size);
}

std::string summary_without_culprit(const JobRanks& job, const Standstill& standstill, const RankMap& groups) {
  if (standstill.kind == Kind::link) {
    return fmt::format("Every GPU has started {}, and it does not end, so data is not getting through.",
                       label_of(standstill.call));
  }
  if (standstill.kind == Kind::mismatch) {
    return fmt::format("The ranks made different calls as {}; the evidence does not single out a rank.",
                       label_of(standstill.call));
  }
  if (standstill.kind != Kind::alike)
    return upper_first(who_waits(standstill)) + "; the evidence does not single out a rank.";
  const RankGroup& most = *largest_group(groups);
  const std::string where = most.where.empty() ? "" : " " + most.where;
  if (job.ranks.size() == 1) return fmt::format("The job's one process is stuck{}.", where);
  if (groups.size() == 1) return fmt::format("All {} ranks are stuck{}; none stands out.", job.ranks.size(), where);
  return fmt::format("All {} ranks are stuck, {} of them{}; none stands out.", job.ranks.size(), most.count,
                     where.empty() ? " in one place" : where);
}

std::string summary_with_culprit(const JobRanks& job, const Standstill& standstill) {
  const Rank& rank = job.ranks[standstill.culprits.front()];
  const std::string who = name_culprits(job, standstill);
  const std::string where = whereabouts(rank);
  if (standstill.kind == Kind::gpu) {
    return fmt::format("{} has queued its call, but its GPU{} is still running an earlier kernel{}; {}.", who,
                       rank.seen->gpu.empty() ? "" : " " + rank.seen->gpu, where.empty() ? "" : ", and it is " + where,
                       who_waits(standstill));
  }
  const std::string is = rank.seen->has_exited ? "has exited" : where.empty() ? "" : "is " + where;
  if (!standstill.culprits_call.name.empty()) {
    const std::string call =
        label_of(standstill.culprits_call) + (standstill.culprits_call == standstill.call ? " with another size" : "");
    return fmt::format("{} {}called {}; {}.", who, is.empty() ? "" : is + ", and has ", call, who_waits(standstill));
  }
  return fmt::format("{} {}; {}.", who, is.empty() ? "has not made the next call" : is, who_waits(standstill));
}

// A command on the rank's own machine.
std::string beside(const Rank& rank, std::string_view kube_namespace, const std::string& command) {
  if (kube_namespace.empty())
    return fmt::format("`{}`{}", command, rank.pod->node.empty() ? "" : fmt::format(" on {}", rank.pod->node));
  return fmt::format("`kubectl -n {} exec {} -- {}`", kube_namespace, rank.pod->pod, command);
}

Cause cause_of(const JobRanks& job, const Standstill& standstill, std::string_view kube_namespace,
               const std::string& waiting_code) {
  const auto cause = [](const char* id, std::string why, std::string next) {
    return Cause{.id = id, .why = std::move(why), .next = std::move(next)};
  };
  const Rank& rank = job.ranks[standstill.culprits.empty() ? 0 : standstill.culprits.front()];
  const Stack stack = rank.seen->stack.value_or(Stack());
  const std::string line = stack.place.empty() ? "that rank's code" : stack.place;
  const std::string theirs = waiting_code.empty() ? "the collective that they wait in" : waiting_code;
  if (standstill.kind == Kind::link) {
    return cause("link-fault", "No rank or GPU is late.",
                 "On each node, look for a port that is down: " +
                     beside(rank, kube_namespace, "sh -c 'grep . /sys/class/infiniband/*/ports/*/state'"));
  }
  if (standstill.culprits.empty() && standstill.kind != Kind::mismatch) {
    return cause("program-bug", "The ranks wait for each other, or for something that they share.",
                 "Find what this waits for, such as storage, a service or a link: " + theirs);
  }
  if (standstill.kind == Kind::mismatch || rank.seen->has_exited) {
    return cause("rank-divergence",
                 "The ranks do not make the same calls, as with uneven data or a collective under `if rank == 0`.",
                 standstill.culprits.empty() || rank.seen->has_exited
                     ? fmt::format("Make every rank reach {} equally often.", theirs)
                     : fmt::format("Make every rank reach {} and {} equally often.", line, theirs));
  }
  if (standstill.kind == Kind::gpu) {
    return cause("gpu-fault", "A kernel of the job's own does not end, or the GPU has hung. No link is involved yet.",
                 "Run again with CUDA_LAUNCH_BLOCKING=1 to stop on the kernel's line, and check the GPU: " +
                     beside(rank, kube_namespace,
                            "nvidia-smi" + (rank.seen->gpu.empty() ? "" : " -q -i " + shell_word(rank.seen->gpu))));
  }
  if (stack.state == Stack::State::frozen) {
    return cause("frozen-process", "Its process is not being run.",
                 "Find what stopped it. To let it go on: " +
                     beside(rank, kube_namespace, fmt::format("kill -CONT {}", rank.seen->pid)));
  }
  if (stack.is_uninterruptible) {
    return cause("slow-rank", "It waits inside the kernel, as on a mount that hangs.",
                 "Check its mounts: " + beside(rank, kube_namespace, "timeout 5 df"));
  }
  if (stack.place.empty() && !kube_namespace.empty()) {
    return cause("slow-rank", "It is alive, and has not made the call.",
                 fmt::format("kubectl -n {} logs {} --tail 50", kube_namespace, rank.pod->pod));
  }
  return cause("slow-rank", "It is alive, and has not made the call.", fmt::format("Find what holds up {}.", line));
}

}  // namespace

RankMap group_ranks(const JobRanks& job, const std::vector<RankGroup::State>& states) {
  using State = RankGroup::State;
  const auto shows_stack = [](State state) { return state != State::moving && state != State::idle; };
  std::map<std::tuple<State, std::string_view, bool>, std::vector<int>> alike;
  for (int index = 0; index < std::ssize(job.ranks); ++index) {
    const Rank& rank = job.ranks[index];
    const bool is_shown = shows_stack(states[index]) && rank.stack() != nullptr;
    alike[{states[index], is_shown ? std::string_view(rank.stack()->key) : "", rank.seen->has_exited}].push_back(index);
  }

  RankMap groups;
  for (const auto& [key, indices] : alike) {
    const Rank& first = job.ranks[indices.front()];
    RankGroup& group = groups.emplace_back(RankGroup{
        .state = std::get<State>(key), .ranks = numbers_of(job, indices), .count = static_cast<int>(indices.size())});
    if (shows_stack(group.state)) group.where = whereabouts(first);
    if (shows_stack(group.state) && first.stack() != nullptr) group.frames = first.stack()->frames;
    if (group.state == State::unknown)
      group.where = why_unknown(first) + (group.where.empty() ? "" : ", " + group.where);
    if (first.seen->has_exited) group.where = "exited";
  }
  std::ranges::stable_sort(groups, {}, [](const RankGroup& group) { return std::pair(group.state, -group.count); });
  const RankMap missing = missing_ranks(job);
  groups.resize(std::min(groups.size(), kMostGroups - missing.size()));
  groups.insert(groups.end(), missing.begin(), missing.end());
  return groups;
}

Verdict explain(const JobRanks& job, const Standstill& standstill, RankMap groups, std::string_view kube_namespace) {
  Verdict verdict{
      .reason = standstill.kind == Kind::mismatch ? reasons::kCollectiveMismatch : reasons::kCollectiveStalled,
      .certainty = standstill.culprits.empty() ? Certainty::unknown : Certainty::likely,
      .notes = notes_on_missing_evidence(job, standstill),
      .stacks = std::move(groups)};
  if (standstill.kind == Kind::mismatch) verdict.owner = Owner::code;
  verdict.summary = standstill.culprits.empty() ? summary_without_culprit(job, standstill, verdict.stacks)
                                                : summary_with_culprit(job, standstill);
  for (const int place : standstill.culprits) verdict.culprits.push_back(job.ranks[place].who());
  verdict.waiting = numbers_of(job, standstill.waiting);
  verdict.waiting_ranks = verdict.waiting.text();
  verdict.waiting_count = verdict.waiting.size();
  for (const Rank& rank : job.ranks) verdict.world_size = std::max(verdict.world_size, rank.number.value_or(-1) + 1);

  std::map<std::string_view, int> votes;
  for (const int place : standstill.waiting) {
    if (const Stack* stack = job.ranks[place].stack()) ++votes[stack->place];
  }
  if (!votes.empty())
    verdict.waiting_code = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
  verdict.causes = {cause_of(job, standstill, kube_namespace, verdict.waiting_code)};
  if (standstill.kind == Kind::silent) explain_silent_pods(job, standstill, kube_namespace, verdict);
  for (const RankGroup& group : verdict.stacks) {
    if (group.last_heard && !group.ranks.empty())
      verdict.world_size = std::max(verdict.world_size, group.ranks.ranks().back() + 1);
  }
  verdict.next = verdict.causes.front().next;
  return verdict;
}

}  // namespace whichrank::stall
