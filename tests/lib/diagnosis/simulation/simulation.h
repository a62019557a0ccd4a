#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/model/digest.h"
#include "lib/rules/catalogue.h"

namespace whichrank::test {

using Files = std::map<std::string, std::string>;  // by name

enum class Mishap { sleep, freeze, kill, out_of_memory, exception, wrong_size };

// A job with tensor, data and pipeline parallelism, in which one rank fails in its second step.
struct Plan {
  int tensor = 1;
  int data = 2;
  int pipeline = 1;
  int ranks_in_pod = 1;
  Mishap mishap = Mishap::sleep;
  int culprit = 0;  // its place in the layout
  int moment = 0;   // which of that step's operations it fails at
  bool world_reduce = true;
  bool timed_out = true;   // false: dumps were requested from the stalled job
  std::vector<int> ranks;  // the rank at each place; in order if empty

  int size() const { return tensor * data * pipeline; }
  int rank_at(int place) const { return ranks.empty() ? place : ranks[place]; }
};

// Runs the plan until every rank is stuck, and gives what PyTorch would leave: pod-N.log and dump_RANK.json.
Files simulate(const Plan& plan);

// As `whichrank diagnose` would read them, but `chunk` bytes at a time.
std::vector<Digest> digest_files(const diagnosis::Catalogue& catalogue, const Files& files,
                                 std::size_t chunk = 1 << 20);

// As each pod's sidecar would.
std::vector<Digest> digest_pods(const diagnosis::Catalogue& catalogue, const Plan& plan, const Files& files);

}  // namespace whichrank::test
