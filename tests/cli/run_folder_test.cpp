#include "cli/run/run_folder.h"

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <random>

#include "cli/run/leadership.h"
#include "lib/base/file.h"
#include "tests/support/scratch.h"

namespace whichrank::cli {
namespace {

using Chance = std::mt19937;

Seconds any_skew(Chance& chance) {
  return Seconds(std::uniform_real_distribution(-1.0, 1.0)(chance) * std::pow(10, chance() % 7));
}

TEST(RunFolder, PlacesAnotherMembersTimesOnOurClockWhateverItsOwnSays) {
  for (unsigned seed = 0; seed < 100; ++seed) {
    Chance chance(seed);
    const test::Scratch folder;
    RunFolder ours(folder.path(), "a");
    const SteadyTime before = steady_now();
    ASSERT_TRUE(ours.write({}, "run"));
    const double theirs = unix_seconds(wall_now() + any_skew(chance));
    ASSERT_TRUE(write_file(folder.path("b.member"), dump_json({{"run", "run"},
                                                               {"sequence", 1},
                                                               {"comparable_time", true},
                                                               {"written", theirs},
                                                               {"progress", {{"printed", 7}}},
                                                               {"activity", {{"at", theirs - 2}}}})));
    HeardMembers members;
    const Now now = both_clocks();
    ours.read("run", members, now);
    const Seconds tolerance = steady_now() - before + kFileTimeError;
    const judge::PodEvidence& evidence = members.at("b").evidence();
    EXPECT_EQ(evidence.heard_at, now.steady);
    EXPECT_LE(std::chrono::abs(evidence.activity->at() - (before - 2s)), tolerance) << "seed " << seed;
    EXPECT_LE(std::chrono::abs(*evidence.report->progress.printed_at - (before - 7s)), tolerance) << "seed " << seed;
  }
}

TEST(RunFolder, HearsAMemberOnlyWhenItWritesAndOnlyInItsOwnRun) {
  const test::Scratch folder;
  RunFolder ours(folder.path(), "a");
  RunFolder peer(folder.path(), "b");
  ASSERT_TRUE(RunFolder(folder.path(), "c").write({}, "earlier run"));
  ASSERT_TRUE(peer.write({}, "run"));
  HeardMembers members;
  const auto heard_at_second = [&](int second) {
    ours.read("run", members, {SteadyTime(Seconds(second)), wall_now()});
    return members.at("b").evidence().heard_at->time_since_epoch().count();
  };
  EXPECT_EQ(heard_at_second(1), 1);
  EXPECT_EQ(heard_at_second(2), 1);
  ASSERT_TRUE(peer.write({.exit_code = 0}, "run"));
  EXPECT_EQ(heard_at_second(3), 3);
  EXPECT_FALSE(members.contains("c"));
}

// Members on nodes whose clocks disagree, in simulated time.
class Leaders : public testing::Test {
 protected:
  struct Node {
    Leadership leadership;
    Seconds skew;
    bool is_alive = true;
  };

  void join(Seconds skew = {}) { nodes.push_back({{folder.path(), fmt::format("m{}", ++joined)}, skew}); }
  Now now_of(const Node& node) const { return {SteadyTime(time), from_unix_seconds(1.8e9) + time + node.skew}; }

  void pass(Seconds span) {
    for (const Seconds end = time + span; time < end; time += 0.25s) {
      for (Node& node : nodes) {
        if (!node.is_alive) continue;
        node.leadership.follow(true, now_of(node));
        if (node.leadership.leads()) node.leadership.publish(node.leadership.state(), now_of(node));
      }
      ASSERT_LE(std::ranges::count_if(nodes, leads), 1);
    }
  }

  static bool leads(const Node& node) { return node.is_alive && node.leadership.leads(); }
  Node& leader() { return nodes.at(std::ranges::find_if(nodes, leads) - nodes.begin()); }

  test::Scratch folder;
  std::vector<Node> nodes;
  int joined = 0;
  Seconds time{};
};

TEST_F(Leaders, OneThatDiesOrLeavesIsReplacedWithinSecondsAndItsMemoryAndClockLiveOn) {
  Chance chance(5);  // NOLINT(bugprone-random-generator-seed): the same skews every time
  for (int i = 0; i < 20; ++i) join(any_skew(chance));
  pass(1s);
  const Seconds first_skew = leader().skew;
  const std::string run = leader().leadership.run();
  for (int term = 1; term < 20; ++term) {
    Node& last = leader();
    LeaderState state{.memory = {.longest_pause = Seconds(term)}};
    state.memory.standing = {std::make_shared<const Verdict>(Verdict{.summary = std::to_string(term)})};
    last.leadership.publish(state, now_of(last));
    pass(10s);
    ASSERT_EQ(&leader(), &last) << "one that lives is not replaced";
    state.has_left = chance() % 2 == 0;
    last.leadership.publish(state, now_of(last));
    last.is_alive = false;
    pass(state.has_left ? 0.25s : kLeaderSilence + 0.5s);

    const Leadership& next = leader().leadership;
    EXPECT_EQ(next.run(), run);
    EXPECT_EQ(next.state().memory.longest_pause, Seconds(term));
    EXPECT_EQ(next.state().memory.standing.value().verdict->summary, std::to_string(term));
    EXPECT_LT(std::chrono::abs(leader().skew + next.clock_offset() - first_skew), 2s);
  }
}

TEST_F(Leaders, InheritNothingFromAnEarlierRunInTheFolderHoweverItEnded) {
  std::string earlier_run;
  for (const bool has_left : {true, false, false, true, true}) {
    join();
    pass(kLeaderSilence + 0.5s);
    Leadership& leadership = leader().leadership;
    EXPECT_NE(std::exchange(earlier_run, leadership.run()), leadership.run());
    EXPECT_FALSE(leadership.predecessor() || leadership.state().is_concluded);
    leadership.publish({.is_concluded = true, .has_left = has_left}, now_of(leader()));
    nodes.clear();
  }
}

TEST_F(Leaders, AreNotReplacedBecauseTheWholeJobWasSuspended) {
  join();
  join();
  pass(1s);
  Node& follower = nodes.back();
  time += 1h;
  follower.leadership.follow(true, now_of(follower));
  EXPECT_FALSE(follower.leadership.leads());
}

}  // namespace
}  // namespace whichrank::cli
