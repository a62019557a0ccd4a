// Digests on the wire, their limits, and what they must not leak.

#include <fmt/core.h>

#include "lib/evidence/decode/decoder.h"
#include "lib/evidence/limits.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

Digest decode(const std::string& text) { return *digest_from_json(*parse_json(text)); }

std::vector<Digest> sent(std::vector<Digest> digests, std::size_t limit) {
  for (Digest& digest : digests) {
    const std::string text = encode_digest(digest, limit);
    EXPECT_LE(text.size(), limit);
    digest = decode(text);
  }
  return digests;
}

TEST(RankSets, AreShortAndComeBackWhole) {
  const RankSet ranks({63, 0, 8, 16, 24, 61, 62, 8, 70, 71});
  EXPECT_EQ(ranks.encode(), "0-24:8,61-63,70-71");
  EXPECT_EQ(ranks.text(), "0, 8, 16, 24, 61-63, 70, 71");
  EXPECT_EQ(ranks.text(2), "0, 8 and 7 more");
  EXPECT_EQ(RankSet::parse(ranks.encode()), ranks);
  EXPECT_EQ(ranks.at(5), 62);
  EXPECT_TRUE(ranks.contains(16) && !ranks.contains(17));
  for (const char* bad : {"5-1", "0-9999999999", "3,2", "0-8:0", "-1", "x"})
    EXPECT_TRUE(RankSet::parse(bad).empty()) << bad;
}

TEST(Digests, GiveTheSameVerdictAfterTheWire) {
  for (const std::string& name : recording_names()) {
    const std::vector<Digest> digests = digest_files(catalogue(), recording(name));
    const Verdict direct = diagnosis::judge(catalogue(), digests);
    const Verdict remote = diagnosis::judge(catalogue(), sent(digests, kDigestLimit));
    EXPECT_EQ(gist(remote) + remote.summary, gist(direct) + direct.summary) << name;
    EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent(digests, 1024))),
                testing::IsSubsetOf(guilty_ranks(direct)))
        << name;
  }
}

TEST(Digests, OfATerminationMessageStillNameACulprit) {
  for (const auto& [name, rank] : {std::pair("jobs/oom", 2), {"jobs/stall", 2}, {"jobs/kill", 3}}) {
    EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent(digest_files(catalogue(), recording(name)), 1024))),
                ElementsAre(rank))
        << name;
  }
}

TEST(Digests, OfEightRanksWithDumpsFitAndSuffice) {
  const Plan plan{.tensor = 8,
                  .data = 8,
                  .pipeline = 4,
                  .ranks_in_pod = 8,
                  .mishap = Mishap::wrong_size,
                  .culprit = 77,
                  .moment = 1};
  const Verdict verdict =
      diagnosis::judge(catalogue(), sent(digest_pods(catalogue(), plan, simulate(plan)), kDigestLimit));
  EXPECT_THAT(verdict.culprits, ElementsAre(Culprit{77, "pod-9"}));
  EXPECT_EQ(verdict.waiting_ranks, "0-76, 78-255");
  EXPECT_EQ(verdict.waiting_code, "/app/train.py:9 in step");
}

TEST(Digests, FromAStrangerAreBoundedAndPrintable) {
  EXPECT_FALSE(digest_from_json(Json::array()));
  EXPECT_THAT(digest_from_json({{"version", 2}}).error().message, HasSubstr("version 2"));
  const Digest digest =
      decode(R"({"version":1,"pod":"a\u001b[2Jb","ranks":"0-99999999","index":-1,"traces":[{"rank":-1},7],
      "observations":[{"rule":"x","reason":"<b>","w":999,"rank":99999999,"time":1e300,"text":")" +
             std::string(9000, 'x') + R"("}]})");
  EXPECT_EQ(digest.pod, "ab");
  EXPECT_TRUE(digest.ranks.empty() && digest.traces.empty() && !digest.index);
  ASSERT_EQ(digest.observations.size(), 1);
  EXPECT_TRUE(!digest.observations[0].rank && !digest.observations[0].time);
  EXPECT_EQ(digest.observations[0].text.size(), 400);
  EXPECT_EQ(diagnosis::judge(catalogue(), {&digest, 1}).reason, "Unrecognized");
}

TEST(Digests, HoldStepTransportAndRdmaCounts) {
  const std::string flush = "NET/IB : Got completion with error 5, opcode 0, len 0, vendor err 249\n";
  const Digest digest = digest_of(
      "w", "a:1:1 [0] NCCL INFO Using network IB\nmax_step: 900\niteration   41/ 900 | lm loss: 2.5\n" + flush + flush);
  EXPECT_EQ(digest.last_step, 41);
  EXPECT_EQ(digest.transport, "IB");
  EXPECT_THAT(digest.rdma_errors, ElementsAre(testing::Pair(5, 2)));
  EXPECT_EQ(digest.lines, 5);
}

TEST(Digests, StayBoundedInAFloodAndKeepTheRareLine) {
  std::string log;
  for (int pid = 0; pid < 20000; ++pid)
    log += fmt::format("h{0}:{0}:1 [0] NCCL WARN Connection closed by remote peer p{0}<1>\n", pid);
  const Digest digest = digest_of("w", log + "[rank3]: CUDA out of memory.\n");
  EXPECT_LE(digest.observations.size(), diagnosis::kMaxLivePodRecords);
  EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), sent({digest}, 1024))), ElementsAre(3));
}

TEST(Quoting, CanBeSwitchedOff) {
  diagnosis::Digester digester(catalogue(), "w", {.quote = false});
  digester.feed(digester.open("log"), "[rank1]: KeyError: 'patient 17'\n");
  const Digest digest = digester.digest();
  EXPECT_THAT(encode_digest(digest), Not(HasSubstr("patient")));
  EXPECT_EQ(diagnosis::judge(catalogue(), {&digest, 1}).summary, "Rank 1 raised KeyError.");
}

TEST(Quoting, MasksSecretsWhereverALineIsKept) {
  const std::string secret = "hf_" + std::string(30, 'Q');
  const Digest digest =
      digest_of("w", "ValueError: " + std::string(290, '.') + " " + secret + "\nValueError: bad " + secret + "\n");
  EXPECT_THAT(encode_digest(digest), Not(HasSubstr("QQ")));
}

TEST(Limits, AnOverlongLineIsReadInPieces) {
  const Verdict verdict =
      diagnose_log(std::string(1 << 20, 'x') + std::string(99, ' ') + "[rank1]: CUDA out of memory.\n");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(1));
  EXPECT_LE(verdict.evidence[0].text.size(), diagnosis::kMaxQuote);
  EXPECT_THAT(verdict.notes, ElementsAre("job.log: lines longer than 64 KiB were read in pieces."));
}

TEST(Limits, AGzipBombIsCutShortAfterMoreThanAnyLog) {
  const std::string member = gzip(std::string(32 << 20, '\n'));
  diagnosis::Inflater inflater;
  std::uint64_t size = 0;
  for (int members = 0; members < 200; ++members) inflater.feed(member, [&](auto text) { size += text.size(); });
  EXPECT_EQ(size >> 20, diagnosis::kFreeExpansion >> 20);
  EXPECT_THAT(inflater.problem(), HasSubstr("expands more than 500 times"));
}

TEST(Limits, EveryRankThatTimedOutIsCounted) {
  std::string log;
  std::string errors;
  for (int rank = 0; rank < 3000; ++rank) {
    log += rank == 1700 ? "" : timeout_of(rank);
    errors += "[rank" + std::to_string(rank) + "]: KeyError: 'x'\n";
  }
  const Digest timeouts = digest_of("w", log);
  ASSERT_LT(timeouts.observations.size(), 2999);
  EXPECT_THAT(diagnosis::judge(catalogue(), {&timeouts, 1}).summary, HasSubstr("Ranks 0-1699, 1701-2999 timed out"));
  const Digest raised = digest_of("w", errors);
  EXPECT_THAT(diagnosis::judge(catalogue(), {&raised, 1}).summary, HasSubstr("At least ranks "));
  EXPECT_THAT(diagnosis::judge(catalogue(), {&raised, 1}).culprits, IsEmpty());
  EXPECT_THAT(diagnose_log(errors).summary, HasSubstr("Ranks 0-2999 raised"));
}

TEST(Limits, AStreamOfManyPodsKeepsEachPodsErrors) {
  std::string log;
  for (int rank = 0; rank < 20000; ++rank) {
    const std::string prefix = "[pod/w-" + std::to_string(rank / 8) + "/main] ";
    log += prefix + timeout_of(rank) + prefix + lost_peer_of(rank) + prefix + "[rank" + std::to_string(rank) +
           "]: To avoid data inconsistency, we are taking the entire process down.\n";
  }
  const Verdict verdict = diagnose_log(log + "[pod/w-2500/main] [rank20000]: CUDA out of memory.\n");
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(20000));
  EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("Too many"))));
}

TEST(Notes, DoNotPointAtARankThatWaited) {
  const Verdict verdict = diagnose_log(timeout_of(0, 5) + timeout_of(1, 9));
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("from #5 to #9")));
  EXPECT_THAT(verdict.notes, Not(Contains(HasSubstr("ank 0"))));
}

TEST(Limits, WhatIsLeftOfABrokenGzipIsStillRead) {
  const std::string whole = gzip(timeout_of(0));
  const Verdict verdict = diagnose_log(whole.substr(0, whole.size() - 8));
  EXPECT_EQ(verdict.reason, "CollectiveTimeout");
  EXPECT_THAT(verdict.notes, Contains("job.log: its gzip data ends early."));
}

TEST(Limits, AnUnreadablePodIsNotSilent) {
  EXPECT_THAT(
      diagnose({{"w-0.log", timeout_of(0)}, {"w-1.log", std::string(4096, '\0')}, {"w-2.log", timeout_of(2)}}).culprits,
      IsEmpty());
}

TEST(Limits, AnOversizedDumpIsRefused) {
  const Verdict verdict = diagnose({{"fr_0", "\x80\x02}" + std::string(diagnosis::kMaxReport, 'N')}});
  EXPECT_THAT(verdict.notes, ElementsAre("fr_0: it is larger than 64 MiB, so it was not read."));
}

}  // namespace
}  // namespace whichrank::test
