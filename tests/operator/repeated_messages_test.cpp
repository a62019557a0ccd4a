#include "operator/jobs/repeated_messages.h"

#include <fmt/core.h>
#include <gmock/gmock.h>
#include <re2/re2.h>

#include <random>

#include "lib/base/file.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
#include "tests/support/paths.h"

namespace whichrank::op {
namespace {

constexpr int kPodsThatTimeOut = 12;
constexpr int kRanksInEach = 2;

enum class GuiltyRank { is_silent, is_behind, runs_out_of_memory };

std::string output_of(int rank, std::optional<GuiltyRank> fault) {
  static const std::string victim = *read_file(test::source_path("tests/recordings/jobs/stall/input/trainer-1.log"));
  if (fault == GuiltyRank::is_silent) return "";
  if (fault == GuiltyRank::is_behind) {
    return fmt::format(
        "[rank{0}]:[E1225 06:05:44.1 ProcessGroupNCCL.cpp:1914] [PG ID 0 PG GUID 0(default_pg) Rank {0}] Received a "
        "dump "
        "signal due to a collective timeout from  rank 3 and we will try our best to dump the debug info. Last "
        "enqueued "
        "NCCL work: 3, last completed NCCL work: 3.\n",
        rank);
  }
  if (fault)
    return fmt::format("[rank{}]: torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2.00 GiB.\n", rank);
  std::string log = victim.substr(victim.find('\n', victim.find("step 2")) + 1);
  RE2::GlobalReplace(&log, R"((rank|Rank )1\])", fmt::format("\\1{}]", rank));
  return log;
}

TEST(RepeatedMessages, TakeLessMemoryAndChangeNoVerdict) {
  const diagnosis::Catalogue catalogue = *diagnosis::Catalogue::load();
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same jobs every time
  for (int round = 0; round < 6; ++round) {
    const auto fault = static_cast<GuiltyRank>(round % 3);
    const int guilty = static_cast<int>(random() % kPodsThatTimeOut) * kRanksInEach + 1;
    std::vector<Digest> digests;
    for (int pod = 0; pod < kPodsThatTimeOut; ++pod) {
      diagnosis::Digester digester(catalogue, fmt::format("pod-{}", pod));
      digester.set_environment({{"PET_NODE_RANK", std::to_string(pod)},
                                {"PET_NNODES", std::to_string(kPodsThatTimeOut)},
                                {"PET_NPROC_PER_NODE", std::to_string(kRanksInEach)}});
      const std::size_t stream = digester.open("pytorch/0.log");
      for (int rank = pod * kRanksInEach; rank < (pod + 1) * kRanksInEach; ++rank) {
        digester.feed(stream, output_of(rank, rank == guilty ? std::optional(fault) : std::nullopt));
      }
      digests.push_back(digester.digest());
    }
    std::shuffle(digests.begin(), digests.end(), random);
    const Verdict whole = diagnosis::judge(catalogue, digests);

    RepeatedMessages repeated(2);
    std::size_t before = 0;
    std::size_t after = 0;
    for (Digest& digest : digests) {
      before += digest.observations.size();
      repeated.drop_from(digest, digest.pod);
      after += digest.observations.size();
    }
    const Verdict thinned = diagnosis::judge(catalogue, digests);
    EXPECT_LT(after, before * 3 / 4);
    ASSERT_THAT(thinned.culprits, testing::SizeIs(1)) << round << ": " << whole.summary;
    EXPECT_EQ(thinned.culprits.front().rank, guilty) << round;
    EXPECT_EQ(thinned.summary, whole.summary) << round;
    EXPECT_EQ(std::tie(thinned.reason, thinned.owner, thinned.certainty, thinned.waiting_ranks),
              std::tie(whole.reason, whole.owner, whole.certainty, whole.waiting_ranks));
  }
}

}  // namespace
}  // namespace whichrank::op
