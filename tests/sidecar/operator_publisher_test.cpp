#include "sidecar/publish/operator_publisher.h"

#include <gmock/gmock.h>

#include <random>
#include <semaphore>

#include "tests/sidecar/counted_rank.h"
#include "tests/support/scratch.h"

namespace whichrank::sidecar {
namespace {

protocol::SidecarReport received(const Json& body) { return *protocol::sidecar_report_from_json(body, steady_now()); }

void ignore_reply(const protocol::SidecarReply& /*reply*/) {}

TEST(Reports, RepeatTheLongestPauseThatAnyLeaderHasTold) {
  int reports = 0;
  Seconds longest_told{};
  const auto leader = [&](const Json& body, Seconds, const std::stop_token&) -> Result<Json> {
    EXPECT_EQ(received(body).progress.longest_pause, longest_told);
    std::mt19937 random(++reports);
    if (random() % 5 == 0) return Error{"nobody leads"};
    const Seconds pause(random() % 3 == 0 ? 0 : random() % 1000);  // a new leader knows of none
    longest_told = std::max(longest_told, pause);
    return to_json(protocol::SidecarReply{.directive = {.longest_pause = pause}}, steady_now());
  };
  const Publish publish = publish_to_operator(leader, nullptr, ignore_reply);
  int delivered = 0;
  for (int report = 0; report < 200; ++report) delivered += publish({}, {}) ? 1 : 0;
  EXPECT_GT(delivered, 100);
  EXPECT_GT(longest_told, 900s);
}

TEST(Reports, CarryHeartbeatsAndCountersThoughNoLogWasEverRead) {
  const test::Scratch folder;
  test::CountedRank rank(folder.path(), 0, 2);
  rank.call_nccl();
  const RankMonitor ranks({.counters = folder.path()});
  std::counting_semaphore<> standstills(0);
  const auto leader = [&](const Json& body, Seconds, const std::stop_token&) -> Result<Json> {
    const protocol::SidecarReport report = received(body);
    EXPECT_FALSE(report.sees_output);
    if (report.activity && report.activity->is_overdue) standstills.release();
    return to_json(protocol::SidecarReply{.again_in = 1s}, steady_now());
  };
  const ReportSender sender(publish_to_operator(leader, &ranks, ignore_reply), [](const std::string& /*error*/) {});
  for (int report = 0; report < 2; ++report) EXPECT_TRUE(standstills.try_acquire_for(90s));
}

// As the first release sent it.
TEST(Reports, OfAnOlderSidecarAreUnderstood) {
  Json body = *parse_json(R"({"failed": true, "sees_output": true, "last": true, "epoch": 7,
      "pulse": {"moves": 3, "printed": 2.5, "changed": null, "quiet": null, "can_sample": true, "sampling": false,
                "held": null, "sampled": null, "longest_pause": 40}})");
  body["digest"] = to_json(Digest{.lines = 12});
  const protocol::SidecarReport report = received(body);
  EXPECT_TRUE(report.is_last && report.sees_output && report.progress.printed_at);
  EXPECT_EQ(report.digest.lines, 12);
  EXPECT_EQ(report.epoch, 7);
  EXPECT_EQ(report.progress.longest_pause, 40s);
}

}  // namespace
}  // namespace whichrank::sidecar
