// Flight-recorder dumps and RAS reports.

#include "lib/evidence/reports/dump_value.h"
#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

using diagnosis::DumpValue;
using namespace std::string_literals;

struct Entry {
  int sequence = 0;
  bool done = false;
  std::string name = "all_reduce";
  std::string type = "Float";
  std::string group = "0";
  int second = 0;
  std::string thread = "python3";
  int line = 0;  // of train.py, if the call came from Python
};

// Of a job of four ranks, in which every group holds them all.
std::string dump(const std::vector<Entry>& entries) {
  Json json = {{"entries", Json::array()}, {"pg_config", Json::object()}};
  for (const Entry& entry : entries) {
    json["pg_config"][entry.group]["ranks"] = "[0, 1, 2, 3]";
    json["entries"].push_back({{"record_id", entry.sequence - 1},
                               {"process_group", Json::array({entry.group, ""})},
                               {"collective_seq_id", entry.sequence},
                               {"profiling_name", "nccl:" + entry.name},
                               {"input_sizes", Json::array({Json::array({8})})},
                               {"input_dtypes", Json::array({entry.type})},
                               {"time_created_ns", entry.second * 1'000'000'000LL},
                               {"thread_name", entry.thread},
                               {"state", entry.done ? "completed" : "scheduled"}});
    const Json frame = {{"filename", "train.py"}, {"line", entry.line}, {"name", "step"}};
    if (entry.line > 0) json["entries"].back()["frames"] = Json::array({frame});
  }
  return dump_json(json);
}

// Rank 2 has the odd entries.
Files job(const std::vector<Entry>& usual, const std::vector<Entry>& odd) {
  return {{"fr_0", dump(usual)}, {"fr_1", dump(usual)}, {"fr_2", dump(odd)}, {"fr_3", dump(usual)}};
}

Files only(const std::string& recording_name, const std::string& prefix) {
  Files files = recording(recording_name);
  std::erase_if(files, [&](const auto& file) { return !file.first.starts_with(prefix); });
  return files;
}

TEST(Dumps, NameTheRankThatNeverEntered) {
  const Verdict verdict = diagnose(job({{4, true}, {5}}, {{4, true}}));
  EXPECT_EQ(verdict.reason, "CollectiveStalled");
  EXPECT_EQ(verdict.summary, "Rank 2 has not entered ALLREDUCE #5; ranks 0, 1, 3 are waiting.");
}

TEST(Dumps, PlaceAWaitInTheBackwardPassAfterTheLastCallFromPython) {
  const auto waiting_code = [](const std::vector<Entry>& entries) {
    return diagnose(job(entries, {{4, true}})).waiting_code;
  };
  const Entry earlier{.sequence = 2, .done = true, .line = 7};
  const Entry loss{.sequence = 3, .done = true, .line = 30};
  const Entry reduced{.sequence = 4, .done = true, .thread = "pt_autograd_0"};
  const Entry gradients{.sequence = 5, .thread = "pt_autograd_0"};
  const Entry queued_behind{.sequence = 6, .line = 41};
  EXPECT_EQ(waiting_code({earlier, loss, reduced, gradients, queued_behind}), "backward(), after train.py:30 in step");
  EXPECT_EQ(waiting_code({reduced, gradients}), "backward()");
  EXPECT_EQ(waiting_code({loss, reduced, {.sequence = 5, .thread = "pt_autograd_0", .line = 12}}),
            "train.py:12 in step");
  EXPECT_EQ(waiting_code({loss, reduced, {.sequence = 5}}), "");
  EXPECT_EQ(diagnose(recording("jobs/live-ddp")).waiting_code,
            "backward(), after /workspace/tests/gpu/sidecar/training.py:32 in accumulate");
}

TEST(Dumps, NameTheRankThatEnqueuedButNeverCompleted) {
  const Verdict verdict = diagnose(job({{8}, {9}}, {{5}, {6}, {7}, {8}, {9}}));
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(2));
  EXPECT_EQ(verdict.causes[0].id, "gpu-fault");
}

TEST(Dumps, ARootThatRanAheadInBroadcastsAccusesNobody) {
  const std::vector<Entry> behind{{5, false, "broadcast"}, {6, false, "broadcast"}, {7}};
  EXPECT_THAT(diagnose({{"fr_0", dump({{7}})}, {"fr_1", dump(behind)}}).culprits, IsEmpty());
}

TEST(Dumps, NameTheMinorityInAMismatch) {
  const Verdict operation = diagnose(job({{5}}, {{5, false, "broadcast"}}));
  EXPECT_EQ(operation.summary,
            "Rank 2 called BROADCAST of 8 Float where ranks 0, 1, 3 called ALLREDUCE of 8 Float, as collective #5.");
  EXPECT_THAT(guilty_ranks(diagnose(job({{5}}, {{5, false, "all_reduce", "Half"}}))), ElementsAre(2));
  EXPECT_THAT(guilty_ranks(diagnose(job({{5}}, {{5, true, "broadcast"}, {6}}))), ElementsAre(2));
}

TEST(Dumps, AnEvenMismatchIsSettledOnlyByHabit) {
  const Verdict even = diagnose({{"fr_0", dump({{5}})}, {"fr_1", dump({{5, false, "broadcast"}})}});
  EXPECT_EQ(even.reason, "CollectiveMismatch");
  EXPECT_THAT(even.culprits, IsEmpty());
  EXPECT_THAT(
      guilty_ranks(diagnose({{"fr_0", dump({{4, true}, {5}})}, {"fr_1", dump({{4, true}, {5, false, "broadcast"}})}})),
      ElementsAre(1));
}

TEST(Dumps, WhenAllEnteredAKernelOrTheFabricIsSuspect) {
  const Verdict verdict = diagnose(job({{5}}, {{5}}));
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_EQ(verdict.causes[0].id, "stuck-kernel");
  EXPECT_EQ(verdict.causes[1].id, "link-fault");
}

TEST(Dumps, ACircleOfWaitsIsTheCodesFault) {
  const Verdict verdict =
      diagnose(job({{1, false, "all_reduce", "Float", "1"}}, {{1, false, "all_reduce", "Float", "2"}}));
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("in a circle")));
}

TEST(Dumps, AMissingDumpIsNoEvidence) {
  Files files = job({{5}}, {});
  files.erase("fr_2");
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
}

TEST(Dumps, OfAMovingJobAreNoStall) { EXPECT_FALSE(diagnose(job({{90}}, {{40, true}})).failed()); }

TEST(Dumps, FinishedBatchesOfSendsAreNotPending) {
  const std::vector<Entry> batch{{1, false, "send 0->1"}, {1, false, "recv 0<-1"}, {1, true, "coalesced"}};
  EXPECT_FALSE(diagnose(job(batch, batch)).failed());
}

TEST(Dumps, OfAnEarlierAttemptAreLeftOut) {
  const Entry first{.sequence = 1, .done = true, .second = 1000};
  const Verdict verdict =
      diagnose(job({first, {.sequence = 2, .second = 1001}}, {{.sequence = 1, .done = true, .second = 10}}));
  EXPECT_THAT(verdict.culprits, IsEmpty());
  EXPECT_THAT(verdict.notes, Contains(HasSubstr("rank 2 are from another moment")));
}

TEST(Dumps, ThatTheLogsContradictAreLeftOut) {
  Files files = job({{4, true}, {5}}, {{4, true}});
  files["job.log"] = timeout_of(0, 900) +
                     "[rank0]:[PG ID 0 PG GUID 0 Rank 0]  failure detected by watchdog at work sequence id: 900 "
                     "PG status: last enqueued work: 900, last completed work: 899\n";
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
}

TEST(Dumps, GiveEachSidesLineOfCode) {
  const Verdict verdict = diagnose(only("jobs/pipeline-stall", "trace_"));
  EXPECT_THAT(guilty_ranks(verdict), ElementsAre(2));
  EXPECT_EQ(verdict.waiting_code, "/workspace/train.py:32 in <module>");
  EXPECT_THAT(verdict.evidence[0].text, HasSubstr("its last call was at /workspace/train.py:38"));
}

TEST(Pickle, IsReadAsData) {
  const std::string bytes = "\x80\x04}\x94(\x8c\x01n\x94J\xfe\xff\xff\xff\x8c\x01l]\x94(h\x01\x8a\x02\x00\x01"s + "eu.";
  const auto tree = DumpValue::from_pickle(bytes);
  ASSERT_TRUE(tree) << tree.error().message;
  EXPECT_EQ(tree->field(tree->root(), "n").integer(), -2);
  const auto list = tree->items(tree->field(tree->root(), "l"));
  ASSERT_EQ(list.size(), 2);
  EXPECT_EQ(list[0].text(), "n");
  EXPECT_EQ(list[1].integer(), 256);
}

TEST(Pickle, ShowsAListWholeWhereverItIsNamed) {
  // [a, b, a], where a is named again before its last item is added, and b recalls a key that was never set.
  const std::string bytes = "\x80\x02](]q\x02K\x07"s + "ah\x01h\x02K\x08" + "ae.";
  const auto tree = DumpValue::from_pickle(bytes);
  ASSERT_TRUE(tree) << tree.error().message;
  const auto outer = tree->items(tree->root());
  ASSERT_EQ(outer.size(), 3);
  EXPECT_EQ(outer[1].kind, DumpValue::Value::Kind::none);
  for (const DumpValue::Value list : {outer[0], outer[2]}) {
    ASSERT_EQ(tree->items(list).size(), 2);
    EXPECT_EQ(tree->items(list)[0].integer(), 7);
    EXPECT_EQ(tree->items(list)[1].integer(), 8);
    EXPECT_EQ(tree->items(list, 1).size(), 1);
  }
}

TEST(Pickle, ThatWouldRunCodeOrIsBrokenIsRefused) {
  const auto refusal = [](const std::string& bytes) {
    return DumpValue::from_pickle("\x80\x02" + bytes).error().message;
  };
  EXPECT_EQ(refusal("cos\nsystem\n"), "the pickle holds more than plain data (opcode 0x63) at byte 3");
  EXPECT_THAT(refusal("X\xff\xff\xff\x7f"), HasSubstr("ends early"));
  EXPECT_THAT(refusal("h\x07."), HasSubstr("is damaged"));
  EXPECT_THAT(refusal(std::string(100, '(')), HasSubstr("nested more than 64"));
  EXPECT_THAT(DumpValue::from_pickle(std::string(1 << 20, 'N'), 1 << 20).error().message, HasSubstr("too many values"));
  EXPECT_THAT(DumpValue::from_json(std::string(100000, '[')).error().message, HasSubstr("nested more than 64"));
}

TEST(Ras, OneSampleIsANoteAndTwoThatAgreeAreAStall) {
  const Verdict one = diagnose(only("jobs/stall", "ras.txt"));
  EXPECT_FALSE(one.failed());
  EXPECT_THAT(one.notes, ElementsAre(HasSubstr("Take another")));
  const Verdict two = diagnose(only("jobs/stall", "ras."));
  EXPECT_EQ(two.reason, "CollectiveStalled");
  EXPECT_THAT(guilty_ranks(two), ElementsAre(2));
}

TEST(Ras, AFrozenProcessIsFoundDespiteTheMissingComma) {
  EXPECT_THAT(guilty_ranks(diagnose(only("jobs/freeze", "ras."))), ElementsAre(1));
}

TEST(Ras, AGroupLocalRankIsTranslatedOrDropped) {
  Files files = only("jobs/grid-stall", "ras.");
  EXPECT_THAT(diagnose(files).summary, HasSubstr("Process 1310 has not launched AllReduce #4"));
  EXPECT_THAT(diagnose(files).culprits, IsEmpty());
  files["trainer-3.log"] = recording("jobs/grid-stall")["trainer-3.log"];
  files["trainer-0.log"] = recording("jobs/grid-stall")["trainer-0.log"];
  EXPECT_THAT(diagnose(files).culprits, ElementsAre(Culprit{3, "trainer-3"}));
}

TEST(Reports, AreReplacedByNameAndRefusedWithAReason) {
  diagnosis::Digester digester(catalogue(), "w");
  ASSERT_TRUE(digester.add_report("fr_1", dump({{5}})));
  ASSERT_TRUE(digester.add_report("fr_1", dump({{6}})));
  EXPECT_EQ(digester.add_report("fr", dump({{7}})).error().message,
            "fr: the name of a flight-recorder dump must end in its rank");
  EXPECT_FALSE(digester.add_report("fr_1", "half a fi"));
  const Digest digest = digester.digest();
  ASSERT_EQ(digest.traces.size(), 1);
  EXPECT_EQ(digest.traces[0].groups[0].pending->sequence, 6);
}

}  // namespace
}  // namespace whichrank::test
