#include "lib/diagnosis/explain/live_ranks.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "lib/base/text.h"

namespace whichrank::diagnosis {
namespace {

using stall::JobRanks;
using stall::PodActivity;

constexpr std::size_t kMostRankGroups = 16;
constexpr std::size_t kMostPodsNamed = 3;

std::string why_unknown(const JobRanks::Rank& rank) {
  if (rank.activity().is_overdue) return "no recent NCCL call";
  const bool has_settled = !rank.counted_at() && rank.stack() != nullptr && rank.stack()->is_settled;
  return has_settled ? "no recent change of stack" : "no fresh counters or stack";
}

}  // namespace

RankGroup last_ranks_of(const JobRanks& job, const LivePods& pods) {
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

std::vector<std::string> name_pods_and_nodes(const LivePods& pods) {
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
  return parts;
}

std::string name_pods(const LivePods& pods, const RankSet& ranks) {
  std::vector<std::string> parts = name_pods_and_nodes(pods);
  if (!ranks.empty()) parts.push_back(name_of(RankGroup{.ranks = ranks}));
  if (parts.empty()) return "a peer";
  return parts.size() == 1 ? parts[0] : fmt::format("{} ({})", parts[0], join({parts.begin() + 1, parts.end()}, ", "));
}

RankMap missing_ranks(const JobRanks& job) {
  RankMap groups;
  int unseen = job.unseen_ranks;
  if (!job.silent_pods.empty()) {
    groups.push_back(last_ranks_of(job, job.silent_pods));
    groups.back().where = name_pods(job.silent_pods) + " stopped reporting";
    unseen -= groups.back().count;
  }
  unseen -= static_cast<int>(
      std::ranges::count_if(job.ranks, [](const JobRanks::Rank& r) { return r.seen->communicators.empty(); }));
  if (!job.unheard_pods.empty()) {
    groups.push_back({.count = std::max(unseen, 0), .where = "no report from " + name_pods(job.unheard_pods)});
  } else if (unseen > 0) {
    groups.push_back({.count = unseen, .where = "their NCCL calls are not counted"});
  }
  if (groups.empty() && job.ranks.empty()) groups.push_back({.where = "no rank is running"});
  return groups;
}

RankSet numbers_of(const JobRanks& job, const std::vector<int>& indices) {
  std::vector<int> numbers;
  for (const int index : indices) {
    if (job.ranks[index].number) numbers.push_back(*job.ranks[index].number);
  }
  return RankSet(std::move(numbers));
}

std::string_view work_words(Stack::Work work) {
  switch (work) {
    case Stack::Work::checkpoint:
      return "busy with a checkpoint";
    case Stack::Work::compile:
      return "compiling";
    case Stack::Work::evaluation:
      return "evaluating";
    case Stack::Work::generation:
      return "generating";
    case Stack::Work::unknown:
      break;
  }
  return "";
}

std::string whereabouts(const JobRanks::Rank& rank, Stack::Work work) {
  const Stack* stack = rank.stack();
  if (stack == nullptr) return "";
  std::vector<std::string> parts;
  if (!stack->place.empty()) parts.push_back("in " + stack->place);
  if (work == Stack::Work::unknown) work = stack->work;
  if (work != Stack::Work::unknown) parts.emplace_back(work_words(work));
  if (!stack->call.empty()) parts.push_back("calling " + stack->call);
  if (stack->in_loader) parts.emplace_back(stack->in_loader_worker ? "in a loader worker" : "in its data loader");
  if (stack->holds_gil && stack->state == Stack::State::busy) parts.emplace_back("holding the GIL");
  if (stack->wait == Stack::Wait::gpu) {
    parts.emplace_back("waiting for its GPU");
  } else if (!stack->doing.empty()) {
    parts.push_back(stack->doing);
  }
  if (!stack->detail.empty()) parts.push_back(stack->detail);
  return join(parts, ", ");
}

RankMap group_ranks(const JobRanks& job, const std::vector<RankGroup::State>& states) {
  using State = RankGroup::State;
  const auto shows_stack = [](State state) { return state != State::moving && state != State::idle; };
  std::map<std::tuple<State, std::string_view, bool>, std::vector<int>> alike;
  for (int index = 0; index < std::ssize(job.ranks); ++index) {
    const JobRanks::Rank& rank = job.ranks[index];
    const bool is_shown = shows_stack(states[index]) && rank.stack() != nullptr;
    alike[{states[index], is_shown ? std::string_view(rank.stack()->key) : "", rank.seen->has_exited}].push_back(index);
  }

  RankMap groups;
  for (const auto& [key, indices] : alike) {
    const JobRanks::Rank& first = job.ranks[indices.front()];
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
  groups.resize(std::min(groups.size(), kMostRankGroups - missing.size()));
  groups.insert(groups.end(), missing.begin(), missing.end());
  return groups;
}

}  // namespace whichrank::diagnosis
