// What decides that a running job has stalled.

#include <random>

#include "lib/stall/sample_history.h"
#include "lib/stall/stalls.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using stall::SampleHistory;
using stall::Stalls;

SteadyTime at(double seconds) { return SteadyTime(Seconds(seconds)); }

bool shows_training(const std::vector<std::string>& lines) {
  diagnosis::Digester digester(catalogue(), "pod");
  const std::size_t stream = digester.open("log");
  for (const std::string& line : lines) digester.feed(stream, line + "\n");
  return digester.advances().training;
}

TEST(StartUp, EndsWhenAStepALossOrATrainingBarMovesOn) {
  EXPECT_TRUE(shows_training({"step 0 loss 1.0", "step 1 loss 0.5"}));
  EXPECT_TRUE(shows_training({" iteration       10/  500 | lm loss: 9.1", " iteration       20/  500 | lm loss: 8.2"}));
  EXPECT_TRUE(shows_training({"{'loss': 2.31, 'epoch': 0.01}", "{'loss': 2.12, 'epoch': 0.02}"}));
  EXPECT_TRUE(shows_training({"  1%|  | 1/100 [00:01<01:39,  1.00s/it]", "  2%|  | 2/100 [00:02<01:38,  1.00s/it]"}));
  EXPECT_TRUE(
      shows_training({"Epoch 0:  1%| | 1/99 [00:01<01:39, 1.0it/s]", "Epoch 0:  2%| | 2/99 [00:02<01:38, 1.0it/s]"}));
}

TEST(StartUp, IsNotEndedByLoadingOrBySettings) {
  EXPECT_FALSE(shows_training({"Loading checkpoint shards:  50%|# | 1/2 [00:01<00:01,  1.10s/it]",
                               "Loading checkpoint shards: 100%|##| 2/2 [00:02<00:00,  1.10s/it]"}));
  EXPECT_FALSE(shows_training({"max_iter: 100", "epoch: 3", "loss: 0.5", "step: 0", "step: 0"}));
}

// How often the count of advances rose, as the pieces arrived one by one.
int advances_in(const std::vector<std::string>& pieces) {
  diagnosis::Digester digester(catalogue(), "pod");
  const std::size_t stream = digester.open("log");
  int advances = 0;
  for (const std::string& piece : pieces) {
    const auto before = digester.advances().count;
    digester.feed(stream, piece);
    advances += digester.advances().count > before ? 1 : 0;
  }
  return advances;
}

std::string redraw(int step) { return "\r 5%|# | " + std::to_string(step) + "/99 [00:05<01:34, 1.00it/s]"; }

TEST(Progress, IsABarThatRedrawsBeforeItsLineEnds) {
  EXPECT_EQ(advances_in({redraw(1), redraw(2), redraw(3), redraw(4)}), 3);
  EXPECT_EQ(advances_in({redraw(1), redraw(1), redraw(1), redraw(1)}), 1);
  const auto partial = [](int step) { return "2025-01-01T10:00:00Z stderr P " + redraw(step) + "\n"; };
  EXPECT_EQ(advances_in({partial(1), partial(2), partial(3), partial(4)}), 3);
}

TEST(Progress, IsNotPyTorchsAnswerToARequestForADump) {
  const std::string prefix = "[rank0]:[E101 10:00:00.0 ProcessGroupNCCL.cpp:9] [PG ID 0 PG GUID 0(default_pg) Rank 0] ";
  const std::string answer = prefix + "Dump signal received through pipe, triggering FR dump.\n" + prefix +
                             "ProcessGroupNCCL preparing to dump debug info. Include stack trace: 1\n";
  EXPECT_EQ(advances_in({"step 1\n", answer, answer, "step 2\n"}), 2);
  EXPECT_EQ(advances_in({redraw(1) + redraw(2), "\n", redraw(2) + answer, answer}), 2);
}

TEST(Samples, HoldOnlyWhenTwoInARowAreEqual) {
  SampleHistory series(at(100));
  series.add("a", at(103));
  EXPECT_FALSE(series.held_for());
  series.add("a", at(105));
  EXPECT_EQ(series.held_for(), 5s);
  series.add("b", at(110));
  EXPECT_FALSE(series.held_for());
  EXPECT_TRUE(series.has_changed());
  series.add("b", at(115));
  EXPECT_EQ(series.held_for(), 5s);
}

TEST(Samples, GrowRare) {
  const auto count_in_an_hour = [](bool stalled, bool changing) {
    SampleHistory series(at(0));
    int count = 0;
    SteadyTime next = at(2.5);
    while (next < at(3600)) {
      ++count;
      series.add(changing ? std::to_string(count) : "", next);
      next = series.due(stalled);
    }
    return count;
  };
  EXPECT_THAT(count_in_an_hour(true, false), testing::AllOf(testing::Gt(115), testing::Lt(130)));
  EXPECT_LT(count_in_an_hour(false, true), 75);
  EXPECT_LT(count_in_an_hour(false, false), 30);
}

TEST(Alarm, NeedsBothTheFloorAndMoreThanEarlierPauses) {
  Stalls stalls;
  stalls.hold({}, 59s, at(59));
  EXPECT_FALSE(stalls.is_alarm(60s));
  stalls.hold({}, 100s, at(100));
  EXPECT_TRUE(stalls.is_alarm(60s));
  stalls.resume(at(100));
  EXPECT_FALSE(stalls.is_alarm(60s));
  stalls.hold({}, 140s, at(1000));
  EXPECT_FALSE(stalls.is_alarm(60s));
  stalls.hold({}, 151s, at(1011));
  EXPECT_TRUE(stalls.is_alarm(60s));
}

TEST(Straggler, IsTheRankBehindThreeOfTheLastFivePauses) {
  Stalls stalls;
  const auto pause = [&](int rank) { stalls.hold({{.rank = rank}}, 8s, at(0)), stalls.resume(at(0)); };
  pause(2);
  pause(1);
  pause(2);
  EXPECT_FALSE(stalls.straggler());
  pause(2);
  EXPECT_EQ(stalls.straggler().value_or(stall::Straggler()).sentence,
            "Rank 2 kept the others waiting in 3 of the job's last pauses, for 24 s in all.");
  pause(0);
  pause(3);
  EXPECT_FALSE(stalls.straggler());
}

// Whichever pods are late with their samples.
TEST(Samples, OfRandomJobsNameAFrozenRankAndNeverAVictim) {
  std::mt19937 random(6);  // NOLINT(bugprone-random-generator-seed): a failure must repeat
  const auto up_to = [&](int most) { return static_cast<int>(random() % most); };
  for (int round = 0; round < 200; ++round) {
    Plan plan{.tensor = 1 + up_to(2), .data = 2 + up_to(2), .pipeline = 1 + up_to(3), .mishap = Mishap::freeze};
    plan.timed_out = false;
    plan.culprit = up_to(plan.size());
    plan.moment = up_to(4);
    std::vector<Digest> digests = digest_pods(catalogue(), plan, simulate(plan));
    const bool some_are_late = round % 2 == 1;
    for (int pod = 0; pod < plan.size(); ++pod) {
      Digest& digest = digests.at(pod);
      digest.traces_confirmed = !some_are_late || up_to(4) > 0;
      if (!digest.traces_confirmed) digest.traces.clear();
      if (digest.traces_confirmed && pod == plan.culprit) digest.unresponsive = RankSet({pod});
    }
    if (std::none_of(digests.begin(), digests.end(), [](const Digest& d) { return d.traces_confirmed; })) continue;
    const std::vector<int> guilty = guilty_ranks(diagnosis::judge(catalogue(), digests));
    if (!some_are_late || !guilty.empty()) {
      EXPECT_THAT(guilty, ElementsAre(plan.culprit)) << "round " << round;
    }
  }
}

}  // namespace
}  // namespace whichrank::test
