#pragma once

#include "lib/stall/job_ranks.h"

namespace whichrank::stall {

// A rank that reaches its collectives after the others, in every step.
struct Lateness {
  enum class Side { cpu, gpu, unknown };  // without kernel events only the CPU's side is seen

  Culprit who;
  std::string gpu;
  Seconds by{};
  double share = 0;  // of the job's time
  Side side = Side::unknown;
};

// It compares when ranks arrive, and not how long they wait, which under Tree is zero for every leaf.
std::optional<Lateness> find_lateness(const JobRanks& job);

// "Rank 2 (pod llm-0, node gpu-07) on GPU 0000:1B:00.0 is 10 ms late in each step, which costs the job 9% of its time.
// ..."
std::string to_text(const Lateness& lateness);

}  // namespace whichrank::stall
