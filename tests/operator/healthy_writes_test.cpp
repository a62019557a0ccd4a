#include <gmock/gmock.h>

#include "tests/operator/simulated_cluster.h"

namespace whichrank::op {
namespace {

// With reports that are late or lost, and watches that lag.
TEST(HealthyJob, CostsOneWriteAMinute) {
  constexpr int kMinutes = 20;
  for (unsigned seed = 1; seed <= 10; ++seed) {
    SimulatedCluster cluster(seed, false, {.seconds_per_leader_change = 0});
    cluster.train(120);
    int writes = 0;
    cluster.on_write = [&](const Write&) { ++writes; };
    cluster.train(kMinutes * 60);
    EXPECT_LE(writes, kMinutes) << "seed " << seed;
    EXPECT_GE(writes, kMinutes - 1) << "its state would not be fresh; seed " << seed;
  }
}

}  // namespace
}  // namespace whichrank::op
