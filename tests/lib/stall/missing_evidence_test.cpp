#include <gmock/gmock.h>

#include <random>

#include "tests/lib/stall/simulated_job.h"
#include "tests/lib/stall/staged_job.h"

namespace whichrank::stall {
namespace {

using judge::JobActivity;
using test::StagedJob;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::StartsWith;
using Report = StagedJob::Delivery::Report;

constexpr SteadyTime kStop = StagedJob::kStop;
constexpr SteadyTime kSoonAfter = kStop + 10s;
constexpr SteadyTime kLongAfter = kStop + 100s;

std::string verdict_of(const JobActivity& activity) {
  return activity.stall() ? activity.stall()->verdict.reason + ": " + activity.stall()->verdict.summary : "no stall";
}

std::vector<Culprit> culprits_of(const JobActivity& activity) {
  return activity.stall() ? activity.stall()->verdict.culprits : std::vector<Culprit>();
}

std::vector<std::string> map_of(const JobActivity& activity) {
  std::vector<std::string> lines;
  for (const RankGroup& group : activity.map())
    lines.push_back(std::string(to_string(group.state)) + " " + name_of(group));
  return lines;
}

TEST(SilentPod, IsNamedWithItsNodeAndRanks) {
  StagedJob job({.pods = 3});
  job.fall_silent(1, kStop - 3s);
  const JobActivity activity = job.judge(kSoonAfter);
  ASSERT_EQ(
      verdict_of(activity),
      "PeerSilent: Pod llm-1 (node gpu-1, ranks 2, 3) stopped reporting at 1970-01-01T00:16:37Z, and 4 ranks wait "
      "for it in ALLREDUCE #10001.");
  const Verdict& verdict = activity.stall()->verdict;
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{.pod = "llm-1", .node = "gpu-1"}));
  EXPECT_EQ(verdict.owner, Owner::node);
  EXPECT_EQ(verdict.certainty, Certainty::likely);
  EXPECT_THAT(verdict.next, HasSubstr("describe node gpu-1"));
  EXPECT_THAT(map_of(activity), ElementsAre("waiting ranks 0, 1, 4, 5", "unknown ranks 2, 3"));
  EXPECT_EQ(activity.map().back().last_heard, WallTime(997s));
  EXPECT_TRUE(activity.is_waiting());

  const JobActivity outside = job.judge(kSoonAfter, {}, "");
  EXPECT_THAT(verdict_of(outside), StartsWith("PeerSilent: Node gpu-1 (ranks 2, 3) stopped reporting"));
  EXPECT_THAT(culprits_of(outside), ElementsAre(Culprit{.node = "gpu-1"}));
}

TEST(SilentPod, IsNamedByCountersAloneOrByStacksAlone) {
  for (int bits = 0; bits < 32; ++bits) {
    const StagedJob::Shape shape{.groups = (bits & 1) != 0,
                                 .counters = (bits & 2) != 0,
                                 .stacks = (bits & 4) != 0,
                                 .blocks_in_call = (bits & 8) != 0,
                                 .waits_on_lock = (bits & 16) != 0};
    if (!shape.counters && !shape.stacks) continue;
    StagedJob job(shape);
    job.fall_silent(0, kStop - 4s);
    EXPECT_THAT(culprits_of(job.judge(kSoonAfter)), ElementsAre(Culprit{.pod = "llm-0", .node = "gpu-0"})) << bits;
  }
}

TEST(SilentPod, IsOnlyUnknownIfTheJobWentOnWithoutItsReports) {
  StagedJob job({});
  job.fall_silent(1, kStop - 60s);
  const JobActivity moving = job.judge(kStop - 20s);
  EXPECT_EQ(verdict_of(moving), "no stall");
  EXPECT_THAT(map_of(moving), ElementsAre("moving ranks 0, 1", "unknown ranks 2, 3"));
  EXPECT_EQ(moving.map().back().where, "pod llm-1 (node gpu-1) stopped reporting");
  const JobActivity still = job.judge(kLongAfter);
  EXPECT_THAT(culprits_of(still), IsEmpty());
  EXPECT_THAT(map_of(still), ElementsAre("waiting ranks 0, 1", "unknown ranks 2, 3"));
}

TEST(SilentPod, ThatSawTheJobStopIsNoCulpritAndDoesNotEndTheStall) {
  StagedJob job({});
  job.fall_silent(1, kStop + 3s);
  const JobActivity activity = job.judge(kLongAfter);
  ASSERT_THAT(verdict_of(activity), StartsWith("CollectiveStalled: 2 ranks wait in all_reduce; the evidence does not"));
  EXPECT_THAT(activity.stall()->verdict.notes, Contains(HasSubstr("pod llm-1 (node gpu-1) stopped reporting")));
}

TEST(SilentPod, SeveralAreCulpritsOnlyIfTheyShareANode) {
  StagedJob job({.pods = 4});
  job.fall_silent(1, kStop - 1s);
  job.fall_silent(2, kStop - 2s);
  EXPECT_THAT(verdict_of(job.judge(kSoonAfter)),
              StartsWith("PeerSilent: Pods llm-1, llm-2 (nodes gpu-1, gpu-2, ranks"));
  EXPECT_THAT(culprits_of(job.judge(kSoonAfter)), IsEmpty());
  job.pods[2].node = "gpu-1";
  EXPECT_EQ(culprits_of(job.judge(kSoonAfter)).size(), 2);
}

TEST(Server, AcrossPodsIsIdleWhileItsFirstRankWaitsInAnyLoop) {
  for (const bool counters : {true, false}) {
    StagedJob idle({.ranks_in_pod = 1, .counters = counters, .call = "broadcast", .hung_rank = 0});
    const JobActivity activity = idle.judge(kLongAfter, {.may_idle = true});
    EXPECT_EQ(verdict_of(activity), "no stall");
    EXPECT_TRUE(activity.is_idle());
    EXPECT_EQ(activity.spans_pods(), counters);
    EXPECT_THAT(map_of(activity), ElementsAre("idle ranks 0, 1"));
    EXPECT_THAT(verdict_of(idle.judge(kLongAfter)), StartsWith("CollectiveStalled: Rank 0 ")) << "in a training job";
    for (const Seconds last_report : {-1s, 50s}) {
      idle.fall_silent(0, kStop + last_report);
      EXPECT_EQ(verdict_of(idle.judge(kLongAfter, {.may_idle = true})), "no stall");
      EXPECT_FALSE(idle.judge(kLongAfter, {.may_idle = true}).is_idle());
    }
  }
}

TEST(Server, AHangAcrossItsPodsIsNamed) {
  const auto verdict = [](const char* call, int hung_rank) {
    return verdict_of(
        StagedJob({.ranks_in_pod = 1, .call = call, .hung_rank = hung_rank}).judge(kSoonAfter, {.may_idle = true}));
  };
  EXPECT_THAT(verdict("all_reduce", 0), StartsWith("CollectiveStalled: Rank 0 "));
  EXPECT_THAT(verdict("all_reduce", 1), StartsWith("CollectiveStalled: Rank 1 "));
  EXPECT_THAT(verdict("broadcast", 1), StartsWith("CollectiveStalled: Rank 1 ")) << "a worker awaits no request";
  StagedJob dead({});
  dead.fall_silent(1, kStop - 1s);
  EXPECT_THAT(verdict_of(dead.judge(kSoonAfter, {.may_idle = true})), StartsWith("PeerSilent: Pod llm-1 "));
}

TEST(RankMap, SaysWhatIsMissing) {
  StagedJob job({.stacks = false});
  EXPECT_THAT(map_of(job.judge(kStop - 1s)), ElementsAre("moving ranks 0-3"));
  EXPECT_FALSE(job.judge(kStop - 1s).is_waiting());
  EXPECT_FALSE(StagedJob({.pods = 1}).judge(kStop - 1s).spans_pods());
  EXPECT_THAT(map_of(job.judge(kLongAfter)), ElementsAre("unknown ranks 0-3"));
  job.pods[1].counters = false;
  EXPECT_THAT(map_of(job.judge(kStop - 1s)), ElementsAre("moving ranks 0, 1", "unknown 2 processes"));
  EXPECT_EQ(job.judge(kStop - 1s).map().back().where, "their NCCL calls are not counted");
  job.pods[0].counters = false;
  EXPECT_EQ(job.judge(kStop - 1s).map().at(0).where, "no rank is running");
}

TEST(Activity, SaysThatCommunicatorsWereDroppedToFit) {
  test::SimulatedJob job(8);
  Activity& activity = job.pods().front();
  EXPECT_FALSE(activity_from_json(to_json(activity))->is_truncated);
  for (RankActivity& rank : activity.ranks) rank.communicators.resize(128, rank.communicators.front());
  EXPECT_TRUE(activity_from_json(to_json(activity))->is_truncated);
}

// Takes away or delays some of one pod's evidence.
void degrade(StagedJob::Delivery& pod, std::mt19937& random) {
  const auto before_stop = [&](int least, int most) { return kStop - Seconds(least + random() % (most - least)); };
  switch (random() % 12) {
    case 0:
      pod.report = Report::unheard;
      break;
    case 1:
      pod = {.report = Report::silent, .made_at = before_stop(30, 300)};
      break;
    case 2:
      pod = {.report = Report::silent, .made_at = before_stop(1, 5)};
      break;
    case 3:
      pod = {.report = Report::silent, .made_at = kStop + 5s};
      break;
    case 4:
      pod.made_at = before_stop(1, 30);
      break;
    case 5:
      pod.made_at = kStop + 3s;
      break;
    default:
      break;
  }
  pod.stacks = random() % 5 != 0;
  pod.counters = random() % 8 != 0;
  pod.truncated = random() % 8 == 0;
}

StagedJob::Shape random_shape(std::mt19937& random) {
  const int sources = 1 + static_cast<int>(random() % 3);
  StagedJob::Shape shape{.pods = 2 + static_cast<int>(random() % 4),
                         .ranks_in_pod = 1 << random() % 3,
                         .counters = (sources & 1) != 0,
                         .stacks = (sources & 2) != 0,
                         .blocks_in_call = random() % 2 == 0};
  shape.groups = shape.ranks_in_pod > 1 && random() % 2 == 0;
  return shape;
}

// Without its stack, and with no peer heard to be ahead, a hung rank reports just what a dead node's victim does.
bool hung_rank_looks_like_a_victim(const StagedJob& job, const StagedJob::Shape& shape) {
  const int own = *shape.hung_rank / shape.ranks_in_pod;
  const auto is_silent = [](const StagedJob::Delivery& pod) { return pod.report == Report::silent; };
  return (!shape.stacks || !job.pods[own].stacks) && shape.ranks_in_pod == 1 &&
         std::ranges::count_if(job.pods, [&](const auto& pod) { return !is_silent(pod) && pod.counters; }) == 1;
}

TEST(MissingEvidence, OnlyWeakensWhatIsSaid) {
  int named_whole = 0;
  int named_degraded = 0;
  constexpr int kJobs = 4000;
  for (int seed = 0; seed < kJobs; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    StagedJob::Shape shape = random_shape(random);
    const int rank = static_cast<int>(random() % (shape.pods * shape.ranks_in_pod));
    const int guilty_pod = rank / shape.ranks_in_pod;
    if (seed % 2 == 0) shape.hung_rank = rank;
    StagedJob job(shape);
    const SteadyTime now = kStop + Seconds(20 + random() % 40);
    const auto kill_node = [&] {
      if (!shape.hung_rank) job.fall_silent(guilty_pod, kStop - 2s);
    };
    kill_node();
    named_whole += !culprits_of(job.judge(now)).empty();

    for (StagedJob::Delivery& pod : job.pods) degrade(pod, random);
    if (job.pods[guilty_pod].report != Report::unheard) kill_node();
    const JobActivity activity = job.judge(now);
    named_degraded += !culprits_of(activity).empty();
    EXPECT_FALSE(activity.is_moving());
    EXPECT_FALSE(activity.is_idle());
    for (const RankGroup& group : activity.map()) EXPECT_NE(group.state, RankGroup::State::moving);
    if (shape.hung_rank && hung_rank_looks_like_a_victim(job, shape)) continue;
    for (const Culprit& culprit : culprits_of(activity)) {
      ASSERT_EQ(culprit.pod, "llm-" + std::to_string(guilty_pod)) << verdict_of(activity);
      ASSERT_EQ(culprit.rank.value_or(rank), rank) << verdict_of(activity);
      ASSERT_FALSE(activity.stall()->verdict.certainty.is_proven());
    }
  }
  EXPECT_EQ(named_whole, kJobs);
  EXPECT_GT(named_degraded, kJobs / 10);
}

TEST(MissingEvidence, MakesNoStallOfAJobThatMoves) {
  for (int seed = 0; seed < 1000; ++seed) {
    std::mt19937 random(seed);
    StagedJob job(random_shape(random));
    for (StagedJob::Delivery& pod : job.pods) {
      degrade(pod, random);
      if (pod.made_at) *pod.made_at -= 20s;
    }
    ASSERT_EQ(verdict_of(job.judge(kStop - 10s)), "no stall") << seed;
  }
}

TEST(MissingEvidence, AReportFromBeforeThePeersStoppedIsNotMoving) {
  StagedJob job({.stacks = false});
  job.pods[1].made_at = kStop - 1s;
  EXPECT_THAT(map_of(job.judge(kStop + 2s)), ElementsAre("unknown ranks 0-3"));
  EXPECT_FALSE(job.judge(kStop + 2s).is_moving());
}

}  // namespace
}  // namespace whichrank::stall
