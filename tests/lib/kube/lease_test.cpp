#include "lib/kube/lease.h"

#include <gmock/gmock.h>

#include <random>
#include <set>

#include "tests/lib/kube/mock_api.h"

namespace whichrank::kube {
namespace {

class TwoReplicas : public testing::Test {
 protected:
  void SetUp() override { serve(); }

  void serve() {
    server.on("GET", [this](const Json&) { return http::Response{200, dump_json(stored)}; });
    server.on("PATCH", [this](const Json& patch) {
      if (patch["metadata"]["resourceVersion"] != stored["metadata"]["resourceVersion"])
        return http::Response{409, "{}"};
      stored.merge_patch(patch);
      stored["metadata"]["resourceVersion"] = std::to_string(++version);
      return http::Response{200, dump_json(stored)};
    });
  }

  Json stored = {{"metadata", {{"resourceVersion", "0"}}}};
  int version = 0;
  SteadyTime now{1000s};
  test::MockApi server;
  Lease a{server.api(), "whichrank", "whichrank", "a", [this] { return now; }};
  Lease b{server.api(), "whichrank", "whichrank", "b", [this] { return now; }};
};

TEST_F(TwoReplicas, TheSecondFollowsUntilTheFirstReleasesTheLease) {
  ASSERT_TRUE(a.contend() && b.contend());
  EXPECT_TRUE(a.term());
  EXPECT_FALSE(b.term());
  EXPECT_EQ(b.other_leader(), "a");
  a.release();
  EXPECT_FALSE(a.term());
  ASSERT_TRUE(b.contend());
  EXPECT_TRUE(b.term());
}

TEST_F(TwoReplicas, OnlyTheHolderWritesItsAnnotations) {
  ASSERT_TRUE(a.contend({{"note", "of a"}}) && b.contend({{"note", nullptr}}));
  EXPECT_EQ(json_string(stored, {"metadata", "annotations", "note"}), "of a");
  a.release();
  ASSERT_TRUE(b.contend({{"note", nullptr}}));
  EXPECT_EQ(json_string(stored, {"metadata", "annotations", "note"}), "");
}

TEST_F(TwoReplicas, RenewingKeepsATermAndAnyGapEndsIt) {
  ASSERT_TRUE(a.contend());
  const auto first = a.term();
  now += Lease::kRenewInterval;
  ASSERT_TRUE(a.contend());
  EXPECT_EQ(a.term(), first);

  server.on("PATCH", 403);
  now += 13s;
  EXPECT_FALSE(a.contend());
  EXPECT_FALSE(a.term());
  serve();
  ASSERT_TRUE(a.contend());
  EXPECT_GT(a.term(), first);
}

TEST_F(TwoReplicas, NeverBothLeadHoweverTheyAreDelayed) {
  std::mt19937 random(7);  // NOLINT(bugprone-random-generator-seed): the same delays every time
  std::set<std::pair<Lease*, std::uint64_t>> terms;
  for (int step = 0; step < 200; ++step) {
    Lease& next = (step / 10 + random() % 8 / 7) % 2 == 0 ? a : b;
    ASSERT_TRUE(next.contend());
    ASSERT_FALSE(a.term() && b.term()) << "step " << step;
    if (const auto term = next.term()) terms.emplace(&next, *term);
    now += Seconds(random() % 7);
  }
  EXPECT_GT(terms.size(), 5);
}

}  // namespace
}  // namespace whichrank::kube
