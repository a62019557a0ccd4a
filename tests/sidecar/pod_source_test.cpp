#include "sidecar/sources/pod_source.h"

#include <gmock/gmock.h>

#include <semaphore>

namespace whichrank::sidecar {
namespace {

// A mount that answers only when the test lets it.
class SlowMount : public ::testing::Test {
 protected:
  ~SlowMount() override { may_answer.release(); }

  PodReading read(const PodReader::Request& request) {
    may_answer.acquire();
    replies += request.reply ? 1 : 0;
    return {.report = {.digest = digest, .progress = {.quiet_since = now, .held_for = 5s}}};
  }

  void answer() {
    may_answer.release();
    wakeup.wait_for(1h);
    source.poll(now);
  }

  const SteadyTime now{1000s};
  const std::shared_ptr<const Digest> digest = std::make_shared<const Digest>();
  std::counting_semaphore<> may_answer{0};
  int replies = 0;
  Wakeup wakeup;
  http::Metrics metrics;
  PodSource source{{.read = [this](const auto& request, const std::stop_token&) { return read(request); },
                    .read_to_end = [this](const auto& request, Seconds) { return read(request); }},
                   wakeup,
                   metrics};
};

TEST_F(SlowMount, KeepsWhatWasReadAndNoLongerVouchesForSilence) {
  const judge::PodReport& report = source.reading().report;
  EXPECT_FALSE(report.sees_output) << "nothing has been read yet";
  source.request(false, std::nullopt, now);
  answer();
  source.request(false, std::nullopt, now);
  source.poll(now + PodSource::kReadingDeadline - 1s);
  EXPECT_TRUE(report.sees_output && report.progress.quiet_since && report.progress.held_for);
  EXPECT_THAT(metrics.text(), testing::Not(testing::HasSubstr("kind=\"read\"")));

  source.poll(now + PodSource::kReadingDeadline);
  EXPECT_FALSE(report.sees_output || report.progress.quiet_since || report.progress.held_for);
  EXPECT_EQ(report.digest, digest);
  EXPECT_THAT(metrics.text(), testing::HasSubstr("errors_total{kind=\"read\"} 1"));

  answer();
  EXPECT_TRUE(report.sees_output);
}

TEST_F(SlowMount, LosesNoReplyThatComesMeanwhile) {
  source.request(false, std::nullopt, now);
  source.follow({});
  source.request(false, std::nullopt, now);
  for (int reading = 0; reading < 3; ++reading) {
    answer();
    source.request(false, std::nullopt, now);
  }
  EXPECT_EQ(replies, 1);
}

TEST_F(SlowMount, DoesNotKeepTheSidecarFromEnding) {
  source.request(false, std::nullopt, steady_now());
  source.finish(0s, steady_now());
  EXPECT_TRUE(source.reading().report.is_last);
  EXPECT_FALSE(source.reading().report.sees_output);
}

}  // namespace
}  // namespace whichrank::sidecar
