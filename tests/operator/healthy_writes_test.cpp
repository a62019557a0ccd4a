#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "tests/operator/simulated_cluster.h"

namespace whichrank::op {
namespace {

constexpr int kMinutesOfTraining = 20;

std::vector<std::string> writes_while_training(unsigned seed, bool has_counters) {
  SimulatedCluster::Losses losses{.seconds_per_leader_change = 0, .reports_per_loss = 0};
  for (SimulatedCluster::PodLosses& pod : losses.pods) pod.counters = pod.stacks = !has_counters;
  SimulatedCluster cluster(seed, false, losses);
  cluster.train(120);
  std::vector<std::string> writes;
  cluster.on_write = [&](const Write& write) { writes.push_back(dump_json(write.body)); };
  cluster.train(kMinutesOfTraining * 60);
  return writes;
}

// Reports are late, and watches lag. With fewer writes the job's state would not be fresh.
TEST(HealthyJob, CostsOneWriteAMinute) {
  for (unsigned seed = 1; seed <= 10 && !HasFailure(); ++seed) {
    const std::vector<std::string> writes = writes_while_training(seed, seed % 2 == 0);
    EXPECT_THAT(std::ssize(writes), testing::AnyOf(kMinutesOfTraining - 1, kMinutesOfTraining))
        << "seed " << seed << "\n"
        << join(writes, "\n");
  }
}

}  // namespace
}  // namespace whichrank::op
