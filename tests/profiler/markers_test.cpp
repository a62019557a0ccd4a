// From NCCL's events, through the plugin and a GPU's streams, to what the reader reports.

#include <fcntl.h>
#include <gmock/gmock.h>

#include <random>

#include "tests/profiler/scripted_rank.h"

namespace whichrank {
namespace {

using test::ScriptedRank;
using ::testing::ElementsAre;

std::string repeated(const std::string& script, int times) {
  std::string all;
  for (int i = 0; i < times; ++i) all += " " + script;
  return all;
}

// Makes random launches on one communicator, and knows which of them the GPU has reached.
class RandomLaunches {
 public:
  static constexpr int kSize = 4;

  RandomLaunches(std::mt19937& random, int streams, int first_stream)
      : random_(random), streams_(streams), first_stream_(first_stream) {}

  std::string launch() {
    Launch& launch = launches_.emplace_back(Launch{.stream = any_stream()});
    const int calls = 1 + below(6);
    const bool is_batch = below(3) == 0;  // of sends and receives, each in a group of its own, as PyTorch makes them
    std::string script;
    for (int i = 0; i < calls; ++i) {
      const int count = 1 + below(1000);
      if (is_batch || below(3) == 0) {
        const Transfer transfer =
            launch.transfers.emplace_back(Transfer{1 + below(kSize - 1), below(2) == 0, 4 * count});
        script += fmt::format(" {} {} {} {} {}", is_batch ? "[" : "", transfer.is_send ? "Send" : "Recv", count,
                              transfer.peer, is_batch ? "]" : "");
      } else {
        constexpr std::array kNames{"Broadcast", "Reduce", "AllGather", "ReduceScatter", "AllReduce"};
        launch.collectives.push_back(4 * count);
        script += fmt::format(" {} {} {}", below(4) == 0 ? "unlaunched" : "", kNames.at(below(kNames.size())), count);
      }
    }
    return fmt::format(" stream {} {}", launch.stream, calls > 1 || is_batch ? "[" + script + " ]" : script);
  }

  std::string advance() {
    const int stream = any_stream();
    const auto next = std::find_if(launches_.begin() + static_cast<std::ptrdiff_t>(reached_), launches_.end(),
                                   [&](const Launch& l) { return l.stream == stream && !l.is_written; });
    if (next != launches_.end()) next->is_written = true;
    while (reached_ < launches_.size() && launches_[reached_].is_written) ++reached_;
    return fmt::format(" stream {} advance", stream);
  }

  std::size_t size() const { return launches_.size(); }
  std::size_t reached() const { return reached_; }

  void expect(const CommunicatorCount& count) const {
    std::vector<std::int64_t> bytes;
    std::int64_t queued = 0;
    std::map<int, PeerCount> peers;
    for (std::size_t number = 1; number <= launches_.size(); ++number) {
      const Launch& launch = launches_[number - 1];
      queued += std::ssize(launch.collectives);
      if (number <= reached()) bytes.insert(bytes.end(), launch.collectives.begin(), launch.collectives.end());
      for (const Transfer& transfer : launch.transfers) {
        PeerCount& peer = peers[transfer.peer];
        ++(transfer.is_send ? peer.sent : peer.received);
        if (number > reached()) ++(transfer.is_send ? peer.unreached_sends : peer.unreached_receives);
        std::int64_t& current = transfer.is_send ? peer.sending_bytes : peer.receiving_bytes;
        if (number == reached() && current == 0) current = transfer.bytes;
      }
    }
    EXPECT_TRUE(count.is_marked && count.sees_every_call && !count.in_graphs && !count.is_connecting);
    EXPECT_EQ(count.queued, queued);
    EXPECT_EQ(count.reached(), std::ssize(bytes));
    bytes.erase(bytes.begin(), bytes.end() - std::min<std::ptrdiff_t>(std::ssize(bytes), 4));
    EXPECT_EQ(count.bytes, bytes);
    EXPECT_EQ(count.peers.size(), peers.size());
    const auto fields = [](const PeerCount& p) {
      return std::tuple(p.sent, p.received, p.unreached_sends, p.unreached_receives, p.sending_bytes,
                        p.receiving_bytes);
    };
    for (const PeerCount& peer : count.peers) EXPECT_EQ(fields(peer), fields(peers[peer.rank])) << "peer " << peer.rank;
  }

 private:
  struct Transfer {
    int peer;
    bool is_send;
    int bytes;
  };
  struct Launch {
    int stream;
    std::vector<int> collectives;  // their bytes
    std::vector<Transfer> transfers;
    bool is_written = false;
  };

  int below(std::size_t limit) { return static_cast<int>(random_() % limit); }
  int any_stream() { return first_stream_ + below(streams_); }

  std::mt19937& random_;
  int streams_;
  int first_stream_;
  std::vector<Launch> launches_;
  std::size_t reached_ = 0;
};

TEST(Markers, TellHowFarTheGpuHasGotInGeneratedJobs) {
  constexpr std::size_t kLongestBacklog = 25;
  for (unsigned seed = 0; seed < 16; ++seed) {
    std::mt19937 random(seed);
    ScriptedRank rank;
    rank.run(fmt::format("init 1 {0} init 2 {0}", RandomLaunches::kSize));
    std::array jobs{RandomLaunches(random, static_cast<int>(1 + seed % counter_file::kLanes), 0),
                    RandomLaunches(random, 1, 20)};
    // The last job goes round every ring.
    for (int step = 0; step < (seed < 15 ? 60 : 1200) && !HasFailure(); ++step) {
      const std::size_t chosen = random() % 4 == 0 ? 1 : 0;
      RandomLaunches& job = jobs.at(chosen);
      const std::size_t before = job.reached();
      std::string script = fmt::format("use {}", chosen);
      for (auto launches = random() % 4; launches > 0; --launches) script += job.launch();
      for (auto advances = random() % 4; advances > 0; --advances) script += job.advance();
      while (job.size() - job.reached() > kLongestBacklog) script += job.advance();
      SCOPED_TRACE(fmt::format("seed {}, step {}: {}", seed, step, script));
      EXPECT_EQ(rank.run(script), job.reached() != before);
      EXPECT_EQ(rank.markers(), jobs[0].size() + jobs[1].size());
      job.expect(rank.count(static_cast<std::int64_t>(chosen) + 1));
    }
  }
}

TEST(Markers, GiveAnIdleGpuTimeToReachANewCall) {
  ScriptedRank rank;
  rank.run("init 1 2 init 2 2 use 0 AllReduce 1 advance");
  EXPECT_FALSE(rank.has_just_queued());
  rank.run("AllReduce 1");
  EXPECT_TRUE(rank.has_just_queued());
  for (int poll = 0; poll < 6; ++poll) rank.run("AllReduce 1");
  EXPECT_FALSE(rank.has_just_queued()) << "later calls wait behind the first";
  rank.run("use 1 AllReduce 1");
  EXPECT_FALSE(rank.has_just_queued()) << "so do those of another communicator";
}

TEST(Markers, AreLeftOutWhereTheyMayDoHarmOrFail) {
  std::vector<std::string> settings{"export WHICHRANK_STREAM_MARKERS=0;", "export CUDA_IS_MPS=1;",
                                    "export CUDA_MPS_PIPE_DIRECTORY=/tmp/mps;",
                                    // A library with HIP's name is loaded too.
                                    "cp libcuda.so $WHICHRANK_COUNTERS/libcuda.so.libamdhip64.so; "
                                    "FAKE_CUDA=$WHICHRANK_COUNTERS/libcuda.so.libamdhip64.so;"};
  for (const char* function :
       {"cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGetAttribute", "cuThreadExchangeStreamCaptureMode",
        "cuMemHostRegister_v2", "cuMemHostGetDevicePointer_v2", "cuStreamWriteValue32_v2"})
    settings.push_back(fmt::format("export CUDA_FAILS={};", function));
  for (const std::string& setting : settings) {
    ScriptedRank rank(5, setting);
    EXPECT_TRUE(rank.run("init 1 2 AllReduce 1 AllReduce 1")) << setting;
    EXPECT_EQ(rank.markers(), 0) << setting;
    EXPECT_FALSE(rank.count().is_marked) << setting;
    EXPECT_EQ(rank.count().reached(), 2) << setting;
  }
}

TEST(Markers, ServeOnlyTheFirstContext) {
  ScriptedRank rank;
  rank.run("init 1 2 AllReduce 1 context 2 init 2 2 AllReduce 1");
  EXPECT_TRUE(rank.count(1).is_marked);
  EXPECT_FALSE(rank.count(2).is_marked);
  rank.run("use 0 AllReduce 1");
  EXPECT_FALSE(rank.count(1).is_marked);
  EXPECT_EQ(rank.markers(), 1);
}

TEST(Markers, StopWhenMoreStreamsWaitThanThereAreLanes) {
  ScriptedRank rank;
  rank.run("init 1 2");
  for (int stream = 10; stream < 30; ++stream) rank.run(fmt::format("stream {} AllReduce 1 advance", stream));
  for (unsigned stream = 0; stream < counter_file::kLanes; ++stream)
    rank.run(fmt::format("stream {} AllReduce 1", stream));
  EXPECT_EQ(rank.count().unreached, counter_file::kLanes);
  EXPECT_TRUE(rank.run("stream 30 AllReduce 1"));
  EXPECT_FALSE(rank.count().is_marked);
}

TEST(Markers, SayNothingWhileTheGpuIsFurtherBehindThanTheRingHolds) {
  ScriptedRank rank;
  EXPECT_FALSE(rank.run("init 1 2" + repeated("AllReduce 1", counter_file::kRingLaunches)));
  EXPECT_EQ(rank.count().unreached, counter_file::kRingLaunches);
  rank.run("AllReduce 1 AllReduce 1");
  EXPECT_FALSE(rank.count().is_marked);
  EXPECT_TRUE(rank.run(repeated("advance", 5)));
  EXPECT_EQ(rank.count().reached(), 5);
}

TEST(Markers, StayOutOfGraphsWhoseReplaysAreStillCounted) {
  for (int version = 3; version <= 5; ++version) {
    ScriptedRank rank(version);
    rank.run("init 1 2 AllReduce 1 advance capture 1 AllReduce 1 Send 1 1 capture 0");
    EXPECT_TRUE(rank.run("replay replay replay"));
    const CommunicatorCount count = rank.count();
    EXPECT_TRUE(count.in_graphs && !count.is_marked) << version;
    EXPECT_EQ(count.queued, 4);
    EXPECT_EQ(count.peers.at(0).sent, 3);
    EXPECT_EQ(rank.markers(), version == 5 ? 1 : 0);
  }
}

TEST(Markers, AreNotUsedByAForkedChild) {
  ScriptedRank rank;
  rank.run("init 1 2 AllReduce 1 fork AllReduce 1 advance");
  EXPECT_EQ(rank.count().queued, 2);
  EXPECT_EQ(rank.count().reached(), 1);
}

TEST(Markers, OfAnAbortedCommunicatorDoNotMoveTheOneThatTakesItsPlace) {
  for (const int new_stream : {5, 6}) {
    ScriptedRank rank;
    rank.run("stream 5 init 1 2 AllReduce 1 AllReduce 1 finalize" +
             repeated("init 2 1", counter_file::kCommunicators - 1));
    EXPECT_FALSE(rank.run(fmt::format("init 3 2 stream {} AllReduce 1 stream 5 advance advance", new_stream)));
    EXPECT_EQ(rank.count(3).unreached, 1);
    EXPECT_TRUE(rank.run(fmt::format("stream {} advance", new_stream)));
    EXPECT_EQ(rank.count(3).reached(), 1);
  }
}

TEST(Markers, WorkAfterAResetOfTheContextAndAfterARestart) {
  ScriptedRank rank;
  rank.run("init 2 2 AllReduce 1 advance finalize reset");
  for (int life = 0; life < 2; ++life) {
    EXPECT_FALSE(rank.run("init 1 2 AllReduce 1 AllReduce 1"));
    EXPECT_TRUE(rank.run("advance"));
    EXPECT_EQ(rank.count().reached(), 1);
    rank.restart();
  }
}

TEST(Markers, TellWhichCallsWereQueuedAheadOfTheGpu) {
  ScriptedRank rank;
  rank.run("init 1 2 AllReduce 1 AllReduce 1 advance advance AllReduce 1");
  const Descriptor file(::open(rank.file().c_str(), O_RDONLY | O_CLOEXEC));
  std::array<std::uint64_t, 3> times{};
  ASSERT_TRUE(host::read_at(file, offsetof(counter_file::File, rings) + offsetof(counter_file::Rings, times), &times));
  for (std::uint64_t& time : times) time &= counter_file::Times::kAhead;
  EXPECT_THAT(times, ElementsAre(0, 1, 0));
}

TEST(Calls, ThatWereMadeWhileEventsWereOffMakeTheCountsUnsure) {
  for (int version = 1; version <= 5; ++version) {
    ScriptedRank rank(version);
    rank.run("init 1 2 AllReduce 1 Broadcast 1 AllReduce 1");
    EXPECT_FALSE(rank.count().in_graphs) << version;
    rank.run("events-off AllReduce 1 events-on AllReduce 1");
    EXPECT_TRUE(rank.count().in_graphs && !rank.count().is_marked) << version;
  }
}

TEST(Calls, ShowASendThatWaitsToConnect) {
  ScriptedRank rank;
  rank.run("init 1 2 [ Send 1 1");
  EXPECT_TRUE(rank.count().is_connecting);
  rank.run("]");
  EXPECT_FALSE(rank.count().is_connecting);
}

TEST(Calls, ToAndFromEachOfManyRanksAreOneAllToAll) {
  constexpr int kSize = 16;
  std::string all_to_all = "[";
  for (int peer = 0; peer < kSize; ++peer) all_to_all += fmt::format(" Send {0} {0} Recv 1 {0}", peer);
  ScriptedRank rank;
  rank.run(fmt::format("init 1 {} {} advance", kSize, repeated(all_to_all + " ]", 3)));
  const CommunicatorCount count = rank.count();
  EXPECT_EQ(count.queued, 3);
  EXPECT_EQ(count.reached(), 1);
  EXPECT_EQ(count.recent.at(0), '0' + counter_file::kAllToAll);
  EXPECT_TRUE(count.peers.empty() && !count.has_more_peers);
}

TEST(Calls, OfTwoCommunicatorsWithOneHashAreKeptApart) {
  ScriptedRank rank(1);
  rank.run("init 1 2 AllReduce 1 init 1 2 AllReduce 1 AllReduce 1");
  EXPECT_EQ(rank.count(1).queued, 1);
  EXPECT_EQ(rank.count(host::bounded(1 + host::scatter(1))).queued, 2);
}

}  // namespace
}  // namespace whichrank
