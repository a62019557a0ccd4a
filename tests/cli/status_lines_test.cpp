#include "cli/run/status_lines.h"

#include <gmock/gmock.h>

#include <random>

namespace whichrank::cli {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::StartsWith;

class ToldWaits : public testing::Test {
 protected:
  static Verdict pause_at(const std::string& place, int rank = 0) {
    return {.reason = reasons::kCollectiveStalled,
            .kind = VerdictKind::pause,
            .summary = "In " + place + ".",
            .culprits = {{.rank = rank}},
            .may_be_harmless = true,
            .has_stayed = true,
            .culprit_place = place};
  }

  static Verdict blocked_at(const std::string& place, int rank = 0) {
    Verdict verdict = pause_at(place, rank);
    verdict.may_be_harmless = false;
    return verdict;
  }

  // The lines that are told while the verdict stands for so long.
  std::vector<std::string> wait(const Verdict& verdict, Seconds length) {
    judge::JobStatus status;
    status.waits_since = since_ = since_.value_or(now_.steady);
    status.memory.standing = {.verdict = std::make_shared<const Verdict>(verdict), .began = now_.wall};
    std::vector<std::string> told;
    for (const SteadyTime end = now_.steady + length; now_.steady < end;) {
      now_ = {.steady = now_.steady + 0.5s, .wall = now_.wall + 0.5s};
      std::ranges::copy(lines_.update(status, now_), std::back_inserter(told));
    }
    return told;
  }

  std::vector<std::string> end_wait(judge::JobState::Word word = judge::JobState::Word::moving) {
    since_.reset();
    return lines_.update({.state = {word, judge::JobState::Source::counters, now_.steady}}, now_);
  }

 private:
  Now now_{.steady = SteadyTime(100s), .wall = WallTime(100s)};
  std::optional<SteadyTime> since_;
  StatusLines lines_{{}, false};
};

TEST_F(ToldWaits, EachPlaceIsToldOnceWhicheverRankIsLateAndAHangElsewhereAtOnce) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same waits every time
  std::set<std::string> seen;
  for (int step = 0; step < 200; ++step) {
    const std::string place = "place " + std::to_string(random() % 12);
    const int seconds = 1 + static_cast<int>(random() % 8);
    const std::vector<std::string> told = wait(pause_at(place, static_cast<int>(random() % 8)), seconds * 1s);
    if (seen.insert(place).second) {
      ASSERT_THAT(told, ElementsAre("Pause: In " + place + ". No alarm yet."));
      ASSERT_THAT(end_wait(), ElementsAre("The job went on after " + std::to_string(seconds) + " s."));
    } else {
      ASSERT_THAT(told, IsEmpty());
      ASSERT_THAT(end_wait(), IsEmpty());
    }
  }
  EXPECT_THAT(wait(blocked_at("place 3"), 0.5s), ElementsAre(StartsWith("CollectiveStalled: In place 3.")));
}

TEST_F(ToldWaits, APauseIsToldAgainOnceItIsTwiceAsLongAsBefore) {
  wait(pause_at("save"), 600s);
  end_wait();
  EXPECT_THAT(wait(pause_at("save"), 1200s), IsEmpty());
  EXPECT_THAT(wait(pause_at("save"), 1s), ElementsAre(StartsWith("Pause: In save.")));
}

TEST_F(ToldWaits, TheLineIsCorrectedWhenTheCulpritMovesAndNotWhileItPassesThrough) {
  wait(pause_at("sleep"), 4s);
  Verdict passing = pause_at("helper");
  passing.has_stayed = false;
  EXPECT_THAT(wait(passing, 1s), IsEmpty());
  EXPECT_THAT(wait(blocked_at("read"), 4s), ElementsAre(StartsWith("CollectiveStalled: In read.")));
  EXPECT_THAT(wait(blocked_at("lock"), 4s), ElementsAre(StartsWith("CollectiveStalled: In lock.")));
  EXPECT_THAT(end_wait(), ElementsAre("The job went on after 13 s."));
}

TEST_F(ToldWaits, AJobThatEndsOrIsNoLongerSeenIsNotSaidToHaveGoneOn) {
  wait(blocked_at("read"), 4s);
  EXPECT_THAT(end_wait(judge::JobState::Word::unknown), IsEmpty());
  EXPECT_THAT(end_wait(judge::JobState::Word::ended), IsEmpty());
}

}  // namespace
}  // namespace whichrank::cli
