#pragma once

#include <span>
#include <string_view>

#include "lib/model/activity.h"
#include "lib/waits/position.h"

namespace whichrank::waits {

struct StackComparison {
  std::vector<int> odd;  // ranks that the others wait for
  std::vector<int> waiting;
  bool is_by_elimination = false;  // the odd ranks show no work of their own, and only are not where the others wait
  bool is_all_settled = false;     // every rank has a stack, and none is just passing through
};

// `has_every_rank` says that the job has no ranks but these.
StackComparison compare_stacks(std::span<const RankPosition> ranks, bool has_every_rank);

// Its process shows that it waits for no other rank.
bool is_held_up_by_itself(const RankActivity& process);
// It was seen to run or to sleep for a set time, so it may go on by itself.
bool is_working(const RankActivity& process);
bool awaits_file_lock(const RankActivity& process);
// Nothing rules out that its CPU only waits for its own GPU.
bool may_wait_for_gpu(const RankActivity& process);
// By its stream markers, it has queued a call that its GPU has not reached.
bool has_unreached_call(const RankActivity& process);

// From a live process's stack, if it has one.
RankPosition position_from_stack(int rank, const RankActivity& process);

// By the name of a function of torch.distributed, which may be empty.
Call call_from_function(std::string_view function);

// A stack that a process printed when its job timed out.
struct PrintedStack {
  std::string_view source_line;
  bool has_waited = false;  // by the rest of its output
};

// Each one's rank is its index.
std::vector<RankPosition> positions_from_printed_stacks(std::span<const PrintedStack> stacks);

}  // namespace whichrank::waits
