#include "lib/host/ranks/counter_reader.h"

#include <fcntl.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/support/scratch.h"

namespace whichrank {
namespace {

// A file that is locked as a live rank's is.
class CounterFile : public ::testing::Test {
 protected:
  void SetUp() override {
    struct flock whole{.l_type = F_WRLCK};
    ASSERT_EQ(::fcntl(lock.get(), F_OFD_SETLK, &whole), 0);
  }

  void write(const std::vector<std::uint32_t>& words) {
    folder.write("counters.0", {reinterpret_cast<const char*>(words.data()), 4 * words.size()});
  }

  test::Scratch folder;
  Descriptor lock{::open(folder.write("counters.0", "").c_str(), O_RDWR)};
  host::CounterReader reader{folder.path()};
};

TEST_F(CounterFile, IsTrustedInNothing) {
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed)
  std::size_t ranks = 0;
  for (int round = 0; round < 100; ++round) {
    // Small numbers get past the first checks, and large ones try the rest.
    std::vector<std::uint32_t> words(counter_file::kFileBytes / 4 / (round % 10 == 9 ? 1000 : 1));
    for (std::uint32_t& word : words) word = random() % 4 == 0 ? random() : random() % 4;
    std::memcpy(words.data(), &counter_file::kMagic, sizeof counter_file::kMagic);
    write(words);
    std::set<int> pids;
    for (const auto& [pid, has_moved] : reader.poll()) pids.insert(pid);
    for (const auto& seen : {reader.ranks(pids, std::nullopt), reader.ranks({}, {{wall_now(), 15s}})}) {
      ranks += seen.size();
      const Json json = to_json(Activity{.ranks = seen});
      EXPECT_LE(dump_json(json).size(), kActivityLimit + 64);
      EXPECT_TRUE(activity_from_json(json));
    }
  }
  EXPECT_GT(ranks, 0);
}

// By the offsets of that layout, in words of four bytes.
TEST_F(CounterFile, OfAPluginFromBeforeMarkersIsRead) {
  constexpr std::size_t kSecond = 16 + 144;
  std::vector<std::uint32_t> words(150'000);
  std::ranges::copy(std::array<std::uint32_t, 10>{0x6172'6877, 0x3130'6b6e, 1, 0, 99, 0, 1234, 5, 0, 2}, words.begin());
  std::ranges::copy(std::array<std::uint32_t, 7>{counter_file::kOpen, 1, 4, 0, 77, 0, 21}, words.begin() + kSecond);
  std::ranges::copy(std::array<std::uint32_t, 5>{3, 0, 8, 0, 9}, words.begin() + kSecond + 28);
  write(words);
  EXPECT_TRUE(reader.poll().at(1234));
  EXPECT_FALSE(reader.poll().at(1234));
  EXPECT_EQ(reader.callers().at(1234).caller, 99);
  const RankActivity rank = reader.ranks({1234}, {{wall_now(), 15s}}).at(0);
  const CommunicatorCount& count = rank.communicators.at(0);
  EXPECT_EQ(rank.rank, 5);
  EXPECT_EQ(std::tuple(count.id, count.rank, count.size, count.reached(), count.is_marked),
            std::tuple(77, 1, 4, 21, false));
  EXPECT_EQ(std::tuple(count.peers.at(0).rank, count.peers.at(0).sent, count.peers.at(0).received),
            std::tuple(2, 8, 9));
}

class ArrivalLog : public ::testing::Test {
 protected:
  static constexpr std::uint64_t kStepNs = 100'000'000;
  static constexpr std::uint64_t kCallsInStep = 3;

  void add_steps(int steps, bool is_ahead, bool has_kernels = false) {
    for (int step = 0; step < steps; ++step) {
      now_ns += kStepNs;
      for (std::uint64_t call = 0; call < kCallsInStep; ++call) {
        const std::uint64_t place = counts.queued++ % counter_file::kTimedCalls;
        times.started[place] = now_ns + call * 1000;
        times.queued[place] = times.started[place] | (is_ahead ? counter_file::Times::kAhead : 0);
      }
      counts.started = counts.queued;
      log.add(counts, times, has_kernels);
    }
  }

  std::optional<Arrivals> report(std::uint64_t synchronised_ns) const {
    return log.report(WallTime(std::chrono::nanoseconds(now_ns)), 15s, synchronised_ns);
  }

  host::ArrivalLog log;
  counter_file::Communicator counts{};
  counter_file::Times times{};
  std::uint64_t now_ns = kStepNs;
};

TEST_F(ArrivalLog, HasTheCallsThatBeginSteps) {
  add_steps(20, false);
  const Arrivals arrivals = report(now_ns).value();
  EXPECT_DOUBLE_EQ(arrivals.step.count(), 0.1);
  EXPECT_EQ(arrivals.calls.size(), 19);
  for (const std::int64_t call : arrivals.calls) EXPECT_EQ(call % kCallsInStep, 0);
}

TEST_F(ArrivalLog, LeavesOutCallsThatWereQueuedAheadOfTheGpu) {
  add_steps(20, true);
  EXPECT_FALSE(report(now_ns));
  add_steps(5, false);
  EXPECT_EQ(report(now_ns).value().calls.size(), 5);
  add_steps(5, true, true);
  EXPECT_EQ(report(now_ns).value().calls.size(), 10) << "kernel events tell when the GPU came";
}

TEST_F(ArrivalLog, SaysNothingOfARankThatOnlyBroadcasts) {
  const std::uint64_t last_all_reduce_ns = now_ns;
  add_steps(20, false);
  EXPECT_FALSE(report(last_all_reduce_ns));
}

}  // namespace
}  // namespace whichrank
