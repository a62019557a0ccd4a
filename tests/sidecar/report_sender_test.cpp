#include "sidecar/publish/report_sender.h"

#include <gmock/gmock.h>

#include <semaphore>

namespace whichrank::sidecar {
namespace {

constexpr Seconds kGracePeriod = 28s;

// How far the exit deadline moves when two deliveries get this answer.
Seconds deadline_gained_by(const Result<Delivery>& answer) {
  std::counting_semaphore<> delivering(0);
  const auto publish = [&](const Snapshot& /*snapshot*/, const std::stop_token& /*stop*/) {
    delivering.release();
    return answer;
  };
  ReportSender sender(publish, [](const std::string& /*error*/) {}, kGracePeriod);
  const SteadyTime told_at = steady_now();
  const SteadyTime before = sender.exit_deadline(told_at);
  // When the second begins, the first has been taken in.
  for (int delivery = 0; delivery < 2; ++delivery) {
    sender.offer({}, true);
    delivering.acquire();
  }
  return sender.exit_deadline(told_at) - before;
}

TEST(ReportSender, MayLingerLongerOnlyOnHearingThatThePodIsNotBeingStopped) {
  EXPECT_GT(deadline_gained_by(Delivery{}), 0s);
  EXPECT_EQ(deadline_gained_by(Delivery{.is_stopping = true}), 0s);
  EXPECT_EQ(deadline_gained_by(Error{"no answer"}), 0s);
}

TEST(ReportSender, GivesUpOnAnAbsentOperatorOnceTheGracePeriodMayBeOver) {
  const auto absent = [](const Snapshot& /*snapshot*/, const std::stop_token& /*stop*/) -> Result<Delivery> {
    return Error{"no answer"};
  };
  ReportSender sender(absent, [](const std::string& /*error*/) {}, 0s);
  const SteadyTime told_at = steady_now();
  EXPECT_EQ(sender.exit_deadline(told_at), told_at + 1s);
  sender.finish({.status = {.phase = judge::Phase::failed}}, 24h, told_at);
}

}  // namespace
}  // namespace whichrank::sidecar
