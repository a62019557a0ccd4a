#include "tests/lib/checks/check_test.h"

namespace whichrank::checks {
namespace {

using fabric::Delivery;

struct RdmaFabric : CheckTest {
  RdmaFabric() : CheckTest("rdma-fabric") { gpu_beside_a_card(); }

  FabricTests::WithNode test_with(const char* node, Delivery result) const {
    return {node,
            {{.port = "mlx5_0:1", .gid = own_gid, .gid_type = "RoCE v2"}},
            {{.port = "mlx5_0:1", .gid = "::ffff:192.0.2.9", .gid_type = "RoCE v2"}},
            {{.port = "mlx5_0:1", .result = result, .gigabits = 90, .mtu = 4096, .peer_mtu = 4096}}};
  }

  Finding after(FabricTests tests, const char* spans_nodes = "1") const {
    Inputs inputs = read({{kSpansNodesSetting, spans_nodes}});
    inputs.fabric = std::move(tests);
    return judged(inputs);
  }

  Finding after(Delivery first, Delivery second, Delivery between) const {
    return after({{test_with("b", first), test_with("c", second)}, {{.port = "mlx5_0:1", .result = between}}});
  }

  std::string own_gid = "::ffff:192.0.2.7";
};

TEST_F(RdmaFabric, BlocksOnlyIfTwoNodesThatReachEachOtherBothFailIt) {
  constexpr Delivery kLost = Delivery::unreachable;
  EXPECT_THAT(after({{test_with("b", Delivery::ok)}}), Is(kPass, "Verified a write to b"));
  EXPECT_THAT(after(kLost, kLost, Delivery::ok), Is(kFail, "reaches b or c. Those two reach each other"));
  EXPECT_THAT(after(Delivery::drops_large, Delivery::drops_large, Delivery::ok).confirms, ElementsAre("mtu-mismatch"));
  EXPECT_THAT(after(kLost, Delivery::ok, Delivery::ok), Is(kWarn, "on that link or at b"));
  EXPECT_THAT(after(kLost, kLost, kLost), Is(kWarn, "No RDMA write"));
  EXPECT_THAT(after(kLost, Delivery::untested, Delivery::ok), Is(kWarn, "No RDMA write"));
  EXPECT_THAT(after({{test_with("b", kLost)}}), Is(kWarn, "No RDMA write"));
  EXPECT_THAT(after({.error = "b: timed out"}), Is(kUnknown, "timed out"));
  EXPECT_THAT(after({}), Is(kSkip, "No other node"));
}

TEST_F(RdmaFabric, APodOnANetworkOfItsOwnIsNotBlocked) {
  own_gid = "::ffff:198.51.100.7";
  EXPECT_THAT(after(Delivery::unreachable, Delivery::unreachable, Delivery::ok), Is(kWarn, "only its peers"));
}

TEST_F(RdmaFabric, WarnsOfASlowRailAndOfAnotherMtu) {
  FabricTests::WithNode test = test_with("b", Delivery::ok);
  test.measurements.push_back(
      {.port = "mlx5_1:1", .result = Delivery::ok, .gigabits = 20, .mtu = 4096, .peer_mtu = 4096});
  EXPECT_THAT(after({{test}}), Is(kPass, "2 ports"));
  test.measurements.back().gigabits = 2;
  EXPECT_THAT(after({{test}}), Is(kWarn, "mlx5_1:1 wrote to b at 2 Gb/s"));
  test.measurements.back().mtu = 1024;
  EXPECT_THAT(after({{test}}), Is(kWarn, "has an MTU of 1024, and b has 4096"));
}

}  // namespace
}  // namespace whichrank::checks
