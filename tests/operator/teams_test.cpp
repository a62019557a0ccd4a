// A namespace gets what it asks for if the administrator allows it, and is told if not.

#include "operator/teams.h"

#include <random>

#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

Json research_with(const std::map<std::string, std::string>& annotations) {
  Json object = {{"metadata", {{"name", "research"}, {"uid", "its-uid"}}}};
  for (const auto& [name, value] : annotations) object["metadata"]["annotations"]["whichrank.dev/" + name] = value;
  return object;
}

TEST(TeamChoices, AreWithinTheLimitsOrElseRefusedWithoutBeingQuoted) {
  const std::vector<std::string> values{"",
                                        "end",
                                        "keep",
                                        "observe",
                                        "enforce",
                                        "ours",
                                        "theirs",
                                        "59",
                                        "60",
                                        "3600",
                                        "3601",
                                        "-60",
                                        "1e2",
                                        "99999999999999999999",
                                        "https://s3cret.example"};
  for (unsigned seed = 0; seed < 2000; ++seed) {
    std::mt19937 random(seed);
    SCOPED_TRACE(seed);
    TeamLimits limits{.destinations = {{"ours", {"research"}}, {"theirs", {"vision"}}}};
    const bool is_generous = random() % 2 == 0;
    if (is_generous) limits.preflight_modes = {"enforce", "observe"}, limits.on_stall = {"end", "keep"};
    std::map<std::string, std::string> asked;
    for (const char* name : {"preflight-mode", "stall-alarm-seconds", "on-stall", "notify"}) {
      if (random() % 4 != 0) asked[name] = values.at(random() % values.size());
    }
    const TeamChoices choices = team_choices(research_with(asked), limits);
    std::size_t refused = 0;
    const auto granted = [&](const char* name, const std::set<std::string>& allowed) {
      if (!asked.contains(name)) return std::string();
      refused += allowed.contains(asked[name]) ? 0 : 1;
      return allowed.contains(asked[name]) ? asked[name] : "";
    };
    using Words = std::set<std::string>;
    ASSERT_EQ(choices.preflight_mode,
              granted("preflight-mode", is_generous ? Words{"enforce", "observe"} : Words{"enforce"}));
    ASSERT_EQ(choices.on_stall, granted("on-stall", is_generous ? Words{"end", "keep"} : Words()));
    ASSERT_EQ(choices.destination, granted("notify", {"ours"}));
    ASSERT_EQ(choices.alarm_seconds.value_or(0s).count(),
              parse_int(granted("stall-alarm-seconds", {"60", "3600"})).value_or(0));
    ASSERT_THAT(choices.refusals, SizeIs(refused));
    ASSERT_THAT(join(choices.refusals, ""), testing::Not(testing::ContainsRegex("s3cret|theirs")));
  }
}

TEST(TeamChoices, NeverEndAJobThatNobodyAskedToEnd) {
  using Ending = JobPolicy::Ending;
  EXPECT_EQ(ending_with(Ending::never, {}), Ending::never);
  EXPECT_EQ(ending_with(Ending::never, {.on_stall = "keep"}), Ending::never);
  EXPECT_EQ(ending_with(Ending::always, {.on_stall = "keep"}), Ending::annotated);
  EXPECT_EQ(ending_with(Ending::never, {.on_stall = "end"}), Ending::always);
}

TEST_F(Job, ARefusedSettingIsReportedInItsNamespaceUntilItIsCorrected) {
  tracker->teams().changed(research_with({{"on-stall", "end"}}));
  const Writes events = only(after(5), "event");
  ASSERT_THAT(events, SizeIs(1));
  EXPECT_EQ(events[0].event->about.kube_namespace, "research");
  EXPECT_THAT(events[0].event->message, HasSubstr("teams.onStall"));
  now.steady += 31min;
  EXPECT_THAT(only(after(5), "event"), SizeIs(1));
  tracker->teams().changed(research_with({}));
  now.steady += 31min;
  EXPECT_THAT(only(after(5), "event"), IsEmpty());
}

TEST(DesiredState, EndsAJobThatHoldsGpusForNothingOnlyIfTheJudgeAndTheChartAllowIt) {
  using Ending = JobPolicy::Ending;
  std::vector<judge::PodEvidence> pods(1);
  for (const auto& [reason, kind] : {std::pair{reasons::kGpusIdle, VerdictKind::stall},
                                     {reasons::kLossNaN, VerdictKind::stall},
                                     {reasons::kProcessCrashed, VerdictKind::failure}}) {
    for (const char* on_stall : {"", "end", "keep"}) {
      pods[0].see({.on_stall = on_stall, .sidecar_running_since = WallTime()});
      for (const Ending ending : {Ending::never, Ending::annotated, Ending::always}) {
        for (const bool may_be_ended : {false, true}) {
          judge::JobStatus status{.may_be_ended = may_be_ended};
          status.memory.standing = {std::make_shared<const Verdict>(Verdict{reason, kind})};
          EXPECT_EQ(desired(status, pods, {.ending = ending}, {}).pods[0].has_deadline,
                    may_be_ended && ending != Ending::never);
        }
      }
    }
  }
}

}  // namespace
}  // namespace whichrank::op
