#include "operator/publish/writer.h"

#include <gmock/gmock.h>

#include <random>

#include "operator/change_queue.h"
#include "operator/publish/write_slot.h"
#include "tests/lib/kube/mock_api.h"

namespace whichrank::op {
namespace {

using test::eventually;
using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::SizeIs;

class Writing : public testing::Test {
 protected:
  static Write patch(const std::string& name, Write::Priority priority = Write::Priority::routine) {
    return {.priority = priority, .key = name, .path = "/" + name, .body = Json::object()};
  }
  void start(double per_second = 1000) {
    writer.emplace(server.api(), per_second, [this] { return leads.load(); }, counters);
  }
  void submit(WriteSlot& slot, Write write) {
    Writes writes;
    slot.issue(std::move(write), writes);
    writer->submit(std::move(writes));
  }

  test::MockApi server;
  http::Metrics metrics;
  WriterMetrics counters{metrics};
  std::atomic<bool> leads = true;
  std::optional<Writer> writer;
};

TEST_F(Writing, ARefusedWriteIsNeverReportedAsDone) {
  start();
  for (const int status : {200, 400, 403, 404, 409, 422}) {
    server.on("PATCH", status);
    WriteSlot slot;
    submit(slot, patch(std::to_string(status)));
    ASSERT_TRUE(eventually([&] { return !slot.is_pending(); }));
    EXPECT_EQ(slot.is_accepted(), status == 200) << status;
  }
  EXPECT_EQ(counters.accepted.Value(), 1);
  EXPECT_EQ(counters.refused.Value(), 3);
}

TEST_F(Writing, AKeyThatFailsBacksOffAndHoldsUpNoOther) {
  start();
  server.on("PATCH /failing", 503);
  WriteSlot slot;
  submit(slot, patch("failing"));
  ASSERT_TRUE(eventually([&] { return server.calls("PATCH /failing").size() >= 2; }));
  EXPECT_TRUE(writer->write(patch("other")).ok());
  EXPECT_TRUE(slot.is_pending());
  server.on("PATCH /failing", 200);
  ASSERT_TRUE(eventually([&] { return slot.is_accepted(); }));
  const auto tries = server.calls("PATCH /failing");
  EXPECT_GE(tries.at(1).at - tries.at(0).at, Backoff::kFirstDelay);
  EXPECT_GE(tries.at(2).at - tries.at(1).at, 2 * Backoff::kFirstDelay);
}

TEST_F(Writing, ARefusalThatNoPlannerReadsIsTriedAgain) {
  start();
  server.on("PATCH", 403);
  writer->submit({patch("unread")});
  ASSERT_TRUE(eventually([&] { return counters.refused.Value() > 0; }));
  server.on("PATCH", 200);
  EXPECT_TRUE(eventually([&] { return counters.accepted.Value() == 1; }));
}

TEST_F(Writing, TheUrgentGoFirstAndWhatIsReplacedOrGivenUpIsNotWritten) {
  start(1);
  Writes writes{patch("routine"), patch("culprit"), patch("culprit", Write::Priority::culprit)};
  WriteSlot().issue(patch("given-up", Write::Priority::diagnosis), writes);
  const SteadyTime began = steady_now();
  writer->submit(std::move(writes));
  ASSERT_TRUE(writer->write(patch("awaited")).ok());
  EXPECT_THAT(server.writes(), ElementsAre("PATCH /culprit", "PATCH /routine", "PATCH /awaited"));
  EXPECT_GE(steady_now() - began, 2s) << "all three share one budget";
}

TEST_F(Writing, NothingIsWrittenOnceTheLeaseIsLost) {
  start(1);
  server.on("PATCH", [this](const Json&) {
    leads = false;
    return http::Response{200, "{}"};
  });
  writer->submit({patch("first"), patch("second")});
  EXPECT_FALSE(writer->write(patch("third")).ok());
  leads = true;
  EXPECT_FALSE(writer->write(patch("fourth")).ok());
  EXPECT_THAT(server.writes(), ElementsAre("PATCH /first"));
  EXPECT_EQ(counters.waiting.Value(), 0);
}

// One field of an object, whose wanted value changes, whose writes are refused, late or undone, and whose watch lags.
TEST(WriteSlot, MakesTheObjectShowWhatIsWantedAndThenRests) {
  for (unsigned seed = 0; seed < 500; ++seed) {
    std::mt19937 random(seed);
    WriteSlot slot;
    Writes queue;
    std::uint64_t wanted = 0;
    std::uint64_t stored = 0;
    std::uint64_t watched = 0;
    int last_write = 0;
    for (int second = 0; second < 600; ++second) {
      const bool is_rough = second < 200;
      if (is_rough && random() % 20 == 0) wanted = random() % 3;
      if (is_rough && random() % 50 == 0) stored = 0;
      if (!is_rough || random() % 3 == 0) watched = stored;
      if (slot.is_due(wanted, watched == wanted, SteadyTime(Seconds(second)))) {
        slot.issue({.body = wanted}, queue);
        last_write = second;
      }
      if (queue.empty() || (is_rough && random() % 2 == 0)) continue;
      const bool is_refused = is_rough && random() % 3 == 0;
      if (!is_refused) stored = queue.front().body;
      queue.front().report(is_refused ? 403 : 200);
      queue.erase(queue.begin());
    }
    ASSERT_EQ(stored, wanted) << "seed " << seed;
    ASSERT_LT(last_write, 400) << "seed " << seed;
  }
}

TEST(WriteSlot, BacksOffFromWhatIsAlwaysRefusedOrAlwaysUndone) {
  for (const int status : {403, 200}) {
    WriteSlot slot;
    Writes writes;
    bool is_shown = false;
    for (int second = 0; second < 3600; ++second) {
      if (!slot.is_due(1, std::exchange(is_shown, false), SteadyTime(Seconds(second)))) continue;
      slot.issue({}, writes);
      writes.back().report(status);
      is_shown = status == 200;
    }
    EXPECT_THAT(writes, SizeIs(testing::AllOf(testing::Gt(25), testing::Lt(40)))) << status;
  }
}

TEST(ChangeQueue, KeepsAnObjectsFirstAndLatestChangeAndItsRemoval) {
  ChangeQueue queue;
  std::vector<std::string> applied;
  const auto note = [&](const std::string& text) { return [&, text] { applied.push_back(text); }; };
  for (int version = 0; version < 1000; ++version) {
    for (const std::string uid : {"a", "b"}) queue.changed(uid, note(uid + std::to_string(version)));
  }
  queue.deleted(note("a gone"));
  EXPECT_EQ(queue.size(), 5);
  queue.apply();
  EXPECT_THAT(applied, ElementsAre("a0", "b0", "a999", "b999", "a gone"));
  applied.clear();
  queue.apply();
  EXPECT_THAT(applied, IsEmpty());
}

}  // namespace
}  // namespace whichrank::op
