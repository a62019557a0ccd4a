// The time to judge 16,384 ranks' counters, as the operator holds them.

#include <algorithm>
#include <cstdio>

#include "tests/lib/stall/simulated_job.h"

namespace {

using namespace whichrank;
using test::SimulatedJob;

constexpr int kRanks = 16'384;
constexpr int kCulprit = 9'001;

void measure(const char* name, SimulatedJob& job) {
  // Besides the world, each rank is in a group of its node and in one across nodes.
  job.for_each([](RankActivity& rank) {
    CommunicatorCount group = rank.communicators.front();
    const int number = group.rank;
    group.queued = 100;
    for (const auto& [id, place, size] :
         {std::tuple{100 + number / 8, number % 8, 8}, {2 + number % 8, number / 8, kRanks / 8}}) {
      group.id = id;
      group.rank = place;
      group.size = size;
      rank.communicators.push_back(group);
    }
  });
  const std::vector<stall::PodActivity> pods = job.report();
  std::vector<double> milliseconds;
  std::string said;
  for (int round = 0; round < 11; ++round) {
    judge::JobActivity activity;
    const SteadyTime began = steady_now();
    activity.update(test::built_in_catalogue(), pods, {}, "research", SimulatedJob::kNow);
    milliseconds.push_back((steady_now() - began) / 1ms);
    said = activity.stall()      ? activity.stall()->verdict.summary
           : activity.lateness() ? to_text(*activity.lateness())
                                 : "nothing";
  }
  std::ranges::sort(milliseconds);
  std::printf("%5.1f ms for %s: %s\n", milliseconds[milliseconds.size() / 2], name, said.c_str());
}

}  // namespace

int main() {
  SimulatedJob stuck(kRanks);
  stuck.for_each(
      [](RankActivity& rank) { rank.stack = SimulatedJob::stack(Stack::State::unknown, "step (train.py:30)"); });
  --stuck.world(kCulprit).queued;
  stuck.rank(kCulprit).stack = SimulatedJob::stack(Stack::State::busy, "read (data.py:41)");
  measure("a stuck rank", stuck);

  SimulatedJob late(kRanks, 0s);
  late.set_arrivals(
      [](int rank, int step) { return Seconds(rank == kCulprit ? 10ms : (rank * 31 + step * 17) % 100 * 10us); });
  measure("a late rank", late);
}
