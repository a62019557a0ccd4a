#include "lib/judge/link_verdict.h"

#include <gmock/gmock.h>

#include <deque>

namespace whichrank::judge {
namespace {

class SuspectedLink : public testing::Test {
 protected:
  void add_pod() {
    const std::string number = std::to_string(pods.size());
    states_.push_back({.pod = "trainer-" + number, .node = "gpu-" + number});
    pods.push_back(&views_.emplace_back(PodView{.state = &states_.back()}));
  }

  std::vector<const PodView*> pods;

 private:
  std::deque<PodState> states_;
  std::deque<PodView> views_;
};

TEST_F(SuspectedLink, OfAnRdmaErrorIsConfirmedOrRuledOutByItsTest) {
  add_pod();
  add_pod();
  const Verdict error{.reason = "RdmaCompletionError",
                      .causes = {{.id = "mtu-mismatch"}, {.id = "link-fault"}, {.id = "firmware"}}};
  const NodePair nodes = suspected_link(error, pods).value();
  Verdict verdict = error;
  apply_link_test({nodes, {{.port = "mlx5_0:1", .result = fabric::Delivery::unreachable}}}, verdict);
  EXPECT_EQ(verdict.causes.front().why, "A test between gpu-0 and gpu-1 failed too, on mlx5_0:1.");
  verdict = error;
  apply_link_test({nodes, {{.port = "mlx5_0:1", .result = fabric::Delivery::ok}}}, verdict);
  EXPECT_EQ(verdict.causes.back().status, CauseStatus::ruled_out);
}

TEST_F(SuspectedLink, ToAPeerKnownOnlyByItsAddressIsTestedOnlyInAJobOfTwoNodes) {
  Verdict verdict{.reason = "RdmaCompletionError", .causes = {{.id = "link-fault"}}};
  verdict.culprits = {{.node = "192.168.7.2"}};
  verdict.evidence = {{.pod = "trainer-0"}, {.pod = "trainer-1"}};
  add_pod();
  add_pod();
  EXPECT_EQ(suspected_link(verdict, pods), NodePair("gpu-0", "gpu-1"));
  add_pod();
  EXPECT_EQ(suspected_link(verdict, pods), std::nullopt);
}

}  // namespace
}  // namespace whichrank::judge
