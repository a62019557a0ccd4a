#include "lib/base/file.h"
#include "lib/recording/packed.h"
#include "tests/cli/fake_cluster.h"
#include "tests/support/paths.h"

namespace whichrank::test {
namespace {

using testing::HasSubstr;
using testing::Not;

class BundledRecording : public FakeCluster {
 protected:
  BundledRecording() { add(kDiagnoses, diagnosis()); }

  static std::string stored(const std::string& name) { return source_path("tests/recordings/replays/" + name); }

  void keep_in_cluster(const std::string& text) const {
    add("recordings.whichrank.dev",
        {{"metadata", {{"name", diagnosis()["metadata"]["name"]}}}, {"spec", {{"data", recording::pack(text)}}}});
  }
};

TEST_F(BundledRecording, ReplaysToTheSameEventsWithNoCluster) {
  keep_in_cluster(*read_file(stored("gloo-hang.jsonl")));
  EXPECT_THAT(run("whichrank bundle job/llm -f b").out, HasSubstr("It holds the operator's recording"));
  const Outcome direct = run("whichrank diagnose --events direct " + stored("gloo-hang.jsonl"));
  const Outcome bundled = run("whichrank diagnose b --replay");
  EXPECT_EQ(bundled.status, 1);
  EXPECT_EQ(bundled.out, direct.out);
  EXPECT_EQ(run("whichrank diagnose b --events bundled; test -s direct && cmp direct bundled").status, 0);
  EXPECT_THAT(bundled.out, HasSubstr("load_batch"));
  EXPECT_THAT(run("whichrank diagnose b --replay --no-quotes --events e; cat e").out, Not(HasSubstr("load_batch")));
  EXPECT_THAT(run("whichrank diagnose b").out, HasSubstr("The operator's words."));
}

TEST_F(BundledRecording, IsMasked) {
  add("pods",
      with(failed_pod(0), "spec: {containers: [{name: trainer, env: [{name: STORE_KEY, value: hidden1-long}]}]}"));
  keep_in_cluster(R"({"whichrank_recording":1}
{"evidence":{"pods":{"0":{"report":{"digest":{"last_lines":["shown1 hidden1-long","HF_TOKEN=hidden2"]}},)"
                  R"("object":{"peer":{"profile":{"NCCL_TOKEN":"hidden3"}}},"activity":{"stack":{"key":"shown2"}}}}}}
not JSON hidden1-long
)");
  const std::string content = run("whichrank bundle job/llm -f b >/dev/null; tar xOf b --wildcards '*.jsonl'").out;
  EXPECT_THAT(content, testing::AllOf(HasSubstr("shown1"), HasSubstr("shown2"), Not(HasSubstr("hidden"))));
}

TEST_F(BundledRecording, ThatIsMissingIsSaidToBe) {
  EXPECT_THAT(run("whichrank bundle job/llm -f b").out, HasSubstr("It holds no recording"));
  expect_refusal("diagnose b --replay", "it is not in the bundle");
  run("echo hello >log");
  expect_refusal("diagnose log --events e", "need a recording or a bundle");
  expect_refusal("diagnose log " + stored("gloo-hang.jsonl"), "must be named alone");
}

TEST_F(BundledRecording, ThatEndsBeforeTheJobWasSeenToMoveIsNoGoodNews) {
  const Outcome outcome = run("head -3 " + stored("gloo-hang.jsonl") + " >cut; whichrank diagnose cut");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.out, HasSubstr("is unknown"));
}

TEST_F(BundledRecording, InAnotherFormIsRefusedAndNeverReadAsALog) {
  run("cp " + stored("gloo-hang.jsonl") +
      " r; mkdir in; cp r in/; xz -k r; tar czf r.tgz r; tail -n +2 r >headless; "
      "{ printf '\\xef\\xbb\\xbf'; cat r; } >marked; sed '30s/^./x/' r >damaged");
  for (const char* form : {"in", "- <r", "r.xz", "r.tgz", "headless", "marked"}) {
    expect_refusal(std::string("diagnose ") + form, "it is a recording");
  }
  EXPECT_NE(run("whichrank diagnose damaged").status, 0);
  expect_refusal("diagnose r --events ./r", "would overwrite");
}

}  // namespace
}  // namespace whichrank::test
