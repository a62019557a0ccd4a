#include "sidecar/publish/exporter.h"

#include <gtest/gtest.h>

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

}  // namespace
}  // namespace whichrank::sidecar
