#pragma once

#include "lib/stall/job_ranks.h"

// A running job's ranks, in words.
namespace whichrank::diagnosis {

using LivePods = std::vector<const stall::PodActivity*>;

// Ranks in one state with like stacks, grouped across the job, and then the missing ranks.
RankMap group_ranks(const stall::JobRanks& job, const std::vector<RankGroup::State>& states);

// What no fresh report shows: silent pods, unheard pods, and ranks that are not counted.
RankMap missing_ranks(const stall::JobRanks& job);

// The live ranks of these silent pods' last reports.
RankGroup last_ranks_of(const stall::JobRanks& job, const LivePods& pods);

RankSet numbers_of(const stall::JobRanks& job, const std::vector<int>& indices);

// "in __getitem__ (data.py:41), in a loader worker, reading a file". `work` is what other signs than its stack say.
std::string whereabouts(const stall::JobRanks::Rank& rank, Stack::Work work = Stack::Work::unknown);

// "compiling"; empty for unknown work.
std::string_view work_words(Stack::Work work);

// {"pods llm-2, llm-3", "node gpu-07"}, or as much of that as is known.
std::vector<std::string> name_pods_and_nodes(const LivePods& pods);

// "pod llm-2 (node gpu-07, ranks 16-23)", "node gpu-07", "pods llm-2, llm-3 (nodes gpu-07, gpu-08)"
std::string name_pods(const LivePods& pods, const RankSet& ranks = {});

}  // namespace whichrank::diagnosis
