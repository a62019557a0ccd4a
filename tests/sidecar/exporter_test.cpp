#include "sidecar/publish/exporter.h"

#include <gtest/gtest.h>

#include "lib/evidence/digester.h"
#include "tests/support/scratch.h"

namespace whichrank::sidecar {
namespace {

TEST(Sockets, AreAFallbackOnlyWhereRdmaCouldHaveServed) {
  const auto catalogue = diagnosis::Catalogue::load();
  diagnosis::Digester digester(*catalogue, "pod");
  digester.feed(digester.open("log"), "gpu-1:7:7 [0] NCCL INFO Using network Socket\n");
  Digest digest = digester.digest();
  EXPECT_TRUE(has_fallen_back(digest, true));
  EXPECT_FALSE(has_fallen_back(digest, false));
  digest.world_size = 2;
  digest.ranks = RankSet({0, 1});
  EXPECT_FALSE(has_fallen_back(digest, true));
  EXPECT_FALSE(has_fallen_back({.transport = "IB"}, true));
}

TEST(Rdma, CountsOnlyWithAnActivePort) {
  const test::Scratch root;
  EXPECT_FALSE(has_active_rdma_port(root.path()));
  root.write("sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
  EXPECT_FALSE(has_active_rdma_port(root.path()));
  root.write("sys/class/infiniband/mlx5_1/ports/1/state", "4: ACTIVE\n");
  EXPECT_TRUE(has_active_rdma_port(root.path()));
}

}  // namespace
}  // namespace whichrank::sidecar
