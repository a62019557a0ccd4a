#include <random>

#include "cli/render/rank_grid.h"
#include "lib/model/names.h"
#include "tests/cli/fake_cluster.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using RankState = RankGroup::State;

class Top : public FakeCluster {
 protected:
  static Json gpu_pod(int index) {
    Json object = pod(index);
    object["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"] = 1;
    return object;
  }

  static Json watched_pod(int index) {
    return with(gpu_pod(index),
                "{metadata: {labels: {whichrank.dev/injected: 'true'}}, "
                "spec: {initContainers: [{name: whichrank-sidecar}]}}");
  }

  static Json pod_with(int index, const TimedMap& map) {
    Json object = watched_pod(index);
    object["metadata"]["annotations"][names::kRanksAnnotation] = dump_json(to_json(map));
    return object;
  }

  static TimedMap moving_at(WallTime at) {
    return {.groups = {{.state = RankState::moving, .ranks = RankSet::parse("0-1"), .count = 2}},
            .at = at,
            .expires = at + 10min,
            .state = "moving",
            .source = "counters",
            .seen_at = at};
  }

  std::string top(const std::vector<Json>& pods) const {
    cluster_.write("pods", "");
    for (const Json& object : pods) add("pods", object);
    return run("whichrank top job/llm").out;
  }
};

TEST_F(Top, ShowsTheNewestMapWithItsEvidenceUntilItExpires) {
  const WallTime now = wall_now();
  EXPECT_THAT(top({pod_with(0, moving_at(now - 7min))}),
              ContainsRegex("The job is moving, by its counters, as seen 7 min ago.*\\. moving +ranks 0"));
  EXPECT_THAT(top({pod_with(0, moving_at(now - 20min))}),
              ContainsRegex("state is unknown.*\\? unknown ranks 0[^\n]*last heard 20 min ago"));

  TimedMap silent = moving_at(now);
  silent.state = "stalled";
  silent.groups = {{.state = RankState::unknown, .ranks = RankSet::parse("1"), .count = 1, .last_heard = now - 3min}};
  const TimedMap older = moving_at(now - 1min);
  EXPECT_THAT(top({pod_with(0, older), pod_with(1, silent), pod_with(2, older)}),
              ContainsRegex("The job is stalled.*\\? unknown rank 1; last heard 3 min ago"));
}

TEST_F(Top, SaysWhyAJobHasNoMap) {
  EXPECT_THAT(top({gpu_pod(0)}), ContainsRegex("The job is not watched.*Not seen: Pod llm-0: It is not watched"));
  const Json left_out = with(watched_pod(1), "spec: {initContainers: null}");
  EXPECT_THAT(top({watched_pod(0), left_out}), HasSubstr("Not seen: Pod llm-1: It has no sidecar"));
  EXPECT_THAT(top({with(watched_pod(0), "metadata: {labels: {whichrank.dev/unreported: 'true'}}")}),
              HasSubstr("Not seen: Pod llm-0: Its sidecar does not report"));
  EXPECT_THAT(top({watched_pod(0)}), HasSubstr("state is unknown. Either it has shown neither"));
  EXPECT_THAT(top({with(pod(0), "status: {phase: Pending}")}), HasSubstr("None of its pods runs yet"));
}

TEST_F(Top, SaysWhatIsNotSeenOfAJobThatMoves) {
  const Json by_agent = with(pod_with(0, moving_at(wall_now())),
                             "{metadata: {labels: {whichrank.dev/watched-by: agent}}, spec: {initContainers: null}}");
  EXPECT_THAT(top({by_agent}), Not(HasSubstr("Not seen")));
  EXPECT_THAT(top({with(by_agent, "metadata: {annotations: {whichrank.dev/unwatched: No counters.}}")}),
              ContainsRegex("The job is moving.*Not seen: Pod llm-0: No counters."));
  EXPECT_THAT(top({with(by_agent, "metadata: {annotations: {whichrank.dev/logs: /out/log}}")}),
              HasSubstr("Not seen: Pod llm-0: Its log files and dumps are not read"));
}

TEST_F(Top, SaysThatAJobHasEnded) {
  const Json moving = pod_with(0, moving_at(wall_now()));
  EXPECT_THAT(top({with(moving, "status: {phase: Succeeded}")}), HasSubstr("The job has ended.\n"));
  EXPECT_THAT(top({with(moving, "status: {phase: Failed}")}), HasSubstr("The job has ended, and failed."));

  const auto ended = [&](int pod_number, const std::string& index, const std::string& phase) {
    return with(pod(pod_number), "{metadata: {labels: {batch.kubernetes.io/job-completion-index: '" + index +
                                     "'}}, status: {phase: " + phase + "}}");
  };
  EXPECT_THAT(top({ended(0, "0", "Failed"), ended(1, "1", "Succeeded")}), HasSubstr("ended, and failed."));
  EXPECT_THAT(top({ended(0, "0", "Failed"), ended(1, "0", "Succeeded")}), HasSubstr("The job has ended.\n"));
}

TEST(RankGrid, ShowsNothingButUnknownOnceAMapHasExpired) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    TimedMap map{.at = WallTime(1.8e9s), .state = random() % 2 == 0 ? "moving" : ""};
    if (random() % 2 == 0) map.expires = map.at + Seconds(1 + random() % 900);
    for (int rank = 0; rank < 4; ++rank) {
      const auto state = static_cast<RankState>(random() % static_cast<unsigned>(RankState::unknown));
      map.groups.push_back({.state = state, .ranks = RankSet::parse(std::to_string(rank)), .count = 1});
    }
    const TimedMap stored = timed_map_from_json(to_json(map));
    const WallTime expiry = map.expires.value_or(map.at + 5min);
    EXPECT_THAT(cli::to_grid(stored, expiry, false), Not(HasSubstr("unknown"))) << "seed " << seed;
    EXPECT_THAT(cli::to_grid(stored, expiry + Seconds(1 + random() % 100000), false),
                ContainsRegex("^The job's state is unknown[^\n]*\n\n +0  [?]{4}\n\n([?] unknown [^\n]* ago\n){4}$"))
        << "seed " << seed;
  }
}

}  // namespace
}  // namespace whichrank::test
