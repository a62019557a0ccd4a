#include "cli/render/stack_groups.h"

#include <algorithm>
#include <climits>
#include <tuple>

#include "lib/stall/job_ranks.h"

namespace whichrank::cli {
namespace {

using Threads = StackGroup::Threads;
using GroupKey = std::tuple<std::string, std::string, std::string>;  // place, detail and doing

struct GroupedProcess {
  StackGroup::Process process;
  const RankActivity* seen = nullptr;
};

GroupKey group_key_of(const RankActivity& rank) {
  if (!rank.stack) return {"", "", rank.has_exited ? "exited" : ""};
  const Stack& stack = *rank.stack;
  const bool has_only_frames = stack.place.empty() && !stack.frames.empty();
  const bool is_in_call = stack.state == Stack::State::waiting && !stack.call.empty();
  return {has_only_frames ? stack.frames.front() : stack.place, stack.detail,
          is_in_call ? "waiting in " + stack.call : stack.doing};
}

std::vector<Threads> equal_threads_of(const RankActivity& rank) {
  std::vector<Threads> all;
  for (const ThreadStack& thread : rank.threads) {
    auto equal = std::ranges::find_if(
        all, [&](const Threads& known) { return known.doing == thread.doing && known.frames == thread.frames; });
    if (equal == all.end()) equal = all.insert(equal, {.doing = thread.doing, .frames = thread.frames});
    ++equal->count;
    equal->names.push_back(thread.name);
  }
  return all;
}

// In the order that a rank lists them, so that the main threads come first.
std::vector<Threads> threads_of_members(const std::vector<GroupedProcess>& members) {
  std::multimap<int, Threads> by_position;
  std::map<std::tuple<int, std::string, std::vector<std::string>>, Threads*> known;
  for (const GroupedProcess& member : members) {
    int position = 0;
    for (const Threads& own : equal_threads_of(*member.seen)) {
      Threads*& shared = known[{own.count, own.doing, own.frames}];
      if (shared == nullptr) {
        shared = &by_position.emplace(position, Threads{.count = own.count, .doing = own.doing, .frames = own.frames})
                      ->second;
      }
      for (const std::string& name : own.names) {
        if (std::ranges::count(shared->names, name) == 0) shared->names.push_back(name);
      }
      shared->only_in.push_back(member.process);
      ++position;
    }
  }
  std::vector<Threads> all;
  for (auto& [position, threads] : by_position) {
    if (threads.only_in.size() == members.size()) threads.only_in.clear();
    all.push_back(std::move(threads));
  }
  return all;
}

int sorting_rank(const StackGroup::Process& process) { return process.rank.value_or(INT_MAX); }

std::vector<StackGroup> groups_of(const stall::JobRanks& job, const stall::PodActivity* first_pod,
                                  const std::vector<StackOrigin>& origins) {
  std::map<GroupKey, std::vector<GroupedProcess>> members_by_key;
  for (const stall::JobRanks::Rank& rank : job.ranks) {
    members_by_key[group_key_of(*rank.seen)].push_back(
        {{rank.number, rank.seen->pid, origins[rank.pod - first_pod]}, rank.seen});
  }
  std::vector<StackGroup> groups;
  for (auto& [key, members] : members_by_key) {
    std::ranges::stable_sort(members, {}, [](const GroupedProcess& member) { return sorting_rank(member.process); });
    StackGroup& group = groups.emplace_back(StackGroup{.threads = threads_of_members(members)});
    std::tie(group.place, group.detail, group.doing) = key;
    for (const GroupedProcess& member : members) group.processes.push_back(member.process);
  }
  std::ranges::stable_sort(groups, {}, [](const StackGroup& group) {
    return std::pair(group.processes.size(), sorting_rank(group.processes.front()));
  });
  return groups;
}

}  // namespace

Result<Activity> parse_stack_answer(std::string_view text) {
  std::optional<Activity> activity = activity_from_json(parse_json(text).value_or({}));
  if (!activity) return Error{"its answer cannot be read"};
  return *std::move(activity);
}

bool JobStacks::has_threads() const {
  return std::ranges::any_of(groups, [](const StackGroup& group) { return !group.threads.empty(); });
}

JobStacks group_stacks(std::vector<StackAnswer> answers) {
  JobStacks stacks;
  std::deque<stall::ReportedActivity> reports;
  std::vector<stall::PodActivity> pods;
  std::vector<StackOrigin> origins;
  for (StackAnswer& answer : answers) {
    if (!answer.activity) {
      stacks.unanswered.push_back({answer.origin, answer.activity.error().message});
      continue;
    }
    if (!answer.activity->unwatched.empty()) stacks.notes.push_back({answer.origin, answer.activity->unwatched});
    if (answer.activity->ranks.empty()) stacks.notes.push_back({answer.origin, "No rank was found."});
    reports.emplace_back().set(*std::move(answer.activity), SteadyTime());
    pods.push_back({.reported = &reports.back()});
    origins.push_back(answer.origin);
  }
  const stall::JobRanks job(pods);
  stacks.groups = groups_of(job, pods.data(), origins);
  stacks.unseen_ranks = job.unseen_ranks;
  return stacks;
}

}  // namespace whichrank::cli
