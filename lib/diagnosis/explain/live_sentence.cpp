#include "lib/diagnosis/explain/live_sentence.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/diagnosis/explain/live_ranks.h"

namespace whichrank::diagnosis {
namespace {

using stall::JobRanks;
using stall::Standstill;
using StandstillKind = Standstill::Kind;

constexpr std::size_t kMostPlacesNamed = 3;

std::string name_call(const waits::Call& call) {
  return call.number > 0 ? fmt::format("{} #{}", call.name, call.number) : call.name;
}

// "rank 19 (pod llm-2)", "ranks 1, 3 (pod llm-0)", "process 77"
std::string name_ranks(const JobRanks& job, const std::vector<int>& indices) {
  const JobRanks::Rank& first = job.ranks[indices.front()];
  if (indices.size() == 1) {
    const std::string who = to_text(first.who());
    return first.number ? who : fmt::format("process {}{}", first.seen->pid, who.empty() ? "" : " of " + who);
  }
  LivePods pods;
  for (const int index : indices) pods.push_back(job.ranks[index].pod);
  const RankSet numbers = numbers_of(job, indices);
  const bool are_numbered = std::cmp_equal(numbers.size(), indices.size());
  const std::string who =
      name_of(RankGroup{.ranks = are_numbered ? numbers : RankSet(), .count = static_cast<int>(indices.size())});
  const std::vector<std::string> hosts = name_pods_and_nodes(pods);
  return hosts.empty() ? who : fmt::format("{} ({})", who, join(hosts, ", "));
}

// "ALLREDUCE #26 (17 KiB, ranks 0-2)". Its ranks are left out where they are the whole job's and its size is unknown.
std::string name_awaited_call(const JobRanks& job, const Standstill& standstill) {
  std::vector<std::string> facts;
  if (standstill.bytes > 0) facts.push_back(size_text(static_cast<double>(standstill.bytes)));
  const RankSet members = numbers_of(job, standstill.members);
  if (!members.empty() && (!facts.empty() || standstill.members.size() < job.ranks.size()))
    facts.push_back("group of " + name_of(RankGroup{.ranks = members}));
  return name_call(standstill.call) + (facts.empty() ? "" : " (" + join(facts, ", ") + ")");
}

// "is in load (data.py:41), reading a file", "have exited"; empty if nothing is known.
std::string what_ranks_do(const JobRanks::Rank& rank, Stack::Work work, bool are_many) {
  if (rank.seen->has_exited) return are_many ? "have exited" : "has exited";
  const std::string where = whereabouts(rank, work);
  return where.empty() ? "" : (are_many ? "are " : "is ") + where;
}

// "rank 1 is in ..., and ranks 3, 4 are in ..."
std::string where_culprits_are(const JobRanks& job, const Standstill& standstill, std::string_view if_unknown) {
  const auto place_of = [&](int index) {
    const JobRanks::Rank& rank = job.ranks[index];
    return std::pair(rank.seen->has_exited, rank.stack() == nullptr ? "" : rank.stack()->place);
  };
  std::vector<std::string> clauses;
  std::vector<int> rest = standstill.culprits;
  while (!rest.empty() && clauses.size() < kMostPlacesNamed) {
    const auto place = place_of(rest.front());
    std::vector<int> alike;
    std::ranges::copy_if(rest, std::back_inserter(alike), [&](int index) { return place_of(index) == place; });
    std::erase_if(rest, [&](int index) { return place_of(index) == place; });
    const bool are_many = alike.size() > 1;
    const std::string what =
        what_ranks_do(job.ranks[alike.front()], clauses.empty() ? standstill.work : Stack::Work::unknown, are_many);
    clauses.push_back(name_ranks(job, alike) + " " +
                      (what.empty() ? fmt::format("{} {}", are_many ? "have" : "has", if_unknown) : what));
  }
  if (!rest.empty()) clauses.push_back(name_ranks(job, rest) + " elsewhere");
  return join(clauses, ", and ");
}

std::string sentence_on_gpu(const JobRanks& job, const Standstill& standstill) {
  const std::string who = name_ranks(job, standstill.culprits);
  if (standstill.culprits.size() > 1)
    return who + " have queued their calls, but each one's GPU is still running an earlier kernel";
  const JobRanks::Rank& rank = job.ranks[standstill.culprits.front()];
  const bool has_place = rank.stack() != nullptr && !rank.stack()->place.empty();
  return fmt::format("{} has queued its call, but its GPU{} is still running an earlier kernel{}", who,
                     rank.seen->gpu.empty() ? "" : " " + rank.seen->gpu,
                     has_place ? ", and its CPU is in " + rank.stack()->place : "");
}

std::string sentence_on_other_call(const JobRanks& job, const Standstill& standstill) {
  const std::string call =
      name_call(standstill.culprits_call) + (standstill.culprits_call == standstill.call ? " with another size" : "");
  const bool are_many = standstill.culprits.size() > 1;
  const std::string what = what_ranks_do(job.ranks[standstill.culprits.front()], Stack::Work::unknown, are_many);
  return fmt::format("{} {}called {}", name_ranks(job, standstill.culprits),
                     what.empty() ? "" : what + (are_many ? ", and have " : ", and has "), call);
}

// "ranks 0 and 1 both send first"
std::string sentence_on_deadlock(const JobRanks& job, const Standstill& standstill) {
  const std::vector<int>& ranks = standstill.culprits.empty() ? standstill.suspects : standstill.culprits;
  const std::vector<int> numbers = numbers_of(job, ranks).ranks();
  const bool is_pair = ranks.size() == 2 && numbers.size() == 2;
  const std::string who = is_pair ? fmt::format("ranks {} and {}", numbers[0], numbers[1]) : name_ranks(job, ranks);
  std::string text;
  if (standstill.culprits.empty()) {
    text = fmt::format("{} wait for each other, in {} and in {}", who, name_call(standstill.call),
                       name_call(standstill.culprits_call));
  } else if (standstill.call.name == "SEND" || standstill.call.name == "RECV") {
    text = fmt::format("{} {} {} first{}, so each waits for {}", who, is_pair ? "both" : "all",
                       standstill.call.name == "SEND" ? "send" : "receive",
                       standstill.bytes > 0 ? " (" + size_text(static_cast<double>(standstill.bytes)) + ")" : "",
                       is_pair ? "the other" : "another");
  } else {
    text = fmt::format("{} wait for each other in {}", who, name_awaited_call(job, standstill));
  }
  const std::size_t others = standstill.waiting.size();
  if (others > 0) text += fmt::format("; {} {} too", counted(others, "other rank"), others == 1 ? "waits" : "wait");
  return text;
}

std::string sentence_on_undecided(const JobRanks& job, const Standstill& standstill) {
  const bool are_many = standstill.suspects.size() > 1;
  const auto sees_every_call = [](const CommunicatorCount& count) { return count.sees_every_call; };
  const bool is_nccl_new =
      std::ranges::any_of(job.ranks[standstill.suspects.front()].seen->communicators, sees_every_call);
  return fmt::format(
      "{}, which {} {} not called, perhaps only for waiting on {} own GPU. The GPUs' progress is not known, so no rank "
      "is named; the plugin's `kernels` mode{} would show it",
      who_waits(job, standstill), name_ranks(job, standstill.suspects), are_many ? "have" : "has",
      are_many ? "their" : "its", is_nccl_new ? "" : ", or NCCL 2.28,");
}

std::string sentence_on_all_alike(const JobRanks& job, const Standstill& standstill, const RankMap& groups) {
  const auto size = [](const RankGroup& group) { return group.state == RankGroup::State::waiting ? group.count : 0; };
  const RankGroup& most = *std::ranges::max_element(groups, {}, size);
  const std::string where = most.where.empty() ? "" : " " + most.where;
  const char* stuck = standstill.may_be_harmless && !where.empty() ? "" : " stuck";
  if (job.ranks.size() == 1) return fmt::format("the job's one process is{}{}", stuck, where);
  if (groups.size() == 1) return fmt::format("all {} ranks are{}{}; none stands out", job.ranks.size(), stuck, where);
  return fmt::format("all {} ranks {}, {} of them{}; none stands out", job.ranks.size(),
                     standstill.may_be_harmless ? "have paused" : "are stuck", most.count,
                     where.empty() ? " in one place" : where);
}

std::string bare_sentence(const JobRanks& job, const Standstill& standstill, const RankMap& groups) {
  if (standstill.kind == StandstillKind::deadlock) return sentence_on_deadlock(job, standstill);
  if (standstill.kind == StandstillKind::undecided) return sentence_on_undecided(job, standstill);
  if (standstill.kind == StandstillKind::alike) return sentence_on_all_alike(job, standstill, groups);
  if (standstill.kind == StandstillKind::link) {
    return fmt::format("every GPU has started {}, and it does not end, so data is not getting through",
                       name_call(standstill.call));
  }
  if (standstill.culprits.empty()) {
    return (standstill.kind == StandstillKind::mismatch
                ? "the ranks made different calls as " + name_call(standstill.call)
                : who_waits(job, standstill)) +
           "; the evidence does not single out a rank";
  }
  const std::string culprits = standstill.kind == StandstillKind::gpu ? sentence_on_gpu(job, standstill)
                               : !standstill.culprits_call.name.empty()
                                   ? sentence_on_other_call(job, standstill)
                                   : where_culprits_are(job, standstill, "not made the next call");
  return culprits + "; " + who_waits(job, standstill);
}

}  // namespace

std::string standstill_sentence(const JobRanks& job, const Standstill& standstill, const RankMap& groups) {
  return upper_first(bare_sentence(job, standstill, groups)) + ".";
}

std::string who_waits(const JobRanks& job, const Standstill& standstill, std::string_view for_whom) {
  std::vector<int> in_call = standstill.in_call;
  std::ranges::sort(in_call);
  const auto is_in_call = [&](int index) { return std::ranges::binary_search(in_call, index); };
  std::size_t count = std::ranges::count_if(standstill.waiting, is_in_call);
  if (count == 0) count = standstill.waiting.size();
  const std::size_t elsewhere = standstill.waiting.size() - count;
  return fmt::format("{} {}{}{}{}", counted(count, "rank"), count == 1 ? "waits" : "wait", for_whom,
                     standstill.call.name.empty() ? "" : " in " + name_awaited_call(job, standstill),
                     elsewhere == 0 ? "" : fmt::format(", and {} more elsewhere", elsewhere));
}

std::string culprit_place(const JobRanks& job, const Standstill& standstill) {
  std::string kind = std::to_string(static_cast<int>(standstill.kind));
  if (standstill.kind != StandstillKind::absent || standstill.culprits.empty()) return kind;
  const JobRanks::Rank& rank = job.ranks[standstill.culprits.front()];
  if (rank.seen->has_exited) return "exited";
  if (rank.stack() == nullptr) return kind;
  const Stack& stack = *rank.stack();
  if (stack.state == Stack::State::frozen) return "frozen";
  if (!standstill.may_be_harmless || stack.wait == Stack::Wait::blocked) return stack.place;
  if (standstill.work != Stack::Work::unknown) return std::string(work_words(standstill.work));
  return stack.wait == Stack::Wait::timer ? stack.place : stack.place.substr(0, stack.place.rfind(':'));
}

}  // namespace whichrank::diagnosis
