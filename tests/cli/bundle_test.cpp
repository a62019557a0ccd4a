#include "lib/base/text.h"
#include "tests/cli/fake_cluster.h"
#include "tests/support/paths.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

using Bundle = FakeCluster;

TEST_F(Bundle, GivesTheSameVerdictWithNoCluster) {
  add_stalled_job();
  add("pods", with(failed_pod(4), "metadata: {name: sk-" + std::string(120, 'a') + "}"));  // its log is lost
  const Outcome live = run("whichrank diagnose job/llm -o json");
  EXPECT_THAT(live.out, HasSubstr("1 of 5 pods were not read"));
  EXPECT_THAT(run("whichrank bundle job/llm").out,
              ContainsRegex("^Saved 5 pods, 4 logs and no Diagnosis.*1 more log could not"));
  EXPECT_EQ(run("stat -c '%n %a' *").out, "llm.whichrank.tar.gz 600\n");

  refuse("pods");
  const Outcome saved = run("whichrank diagnose llm.whichrank.tar.gz -o json");
  EXPECT_EQ(saved.status, 1);
  EXPECT_EQ(saved.out, live.out);
  EXPECT_EQ(run("tar xf *.gz && whichrank diagnose whichrank-bundle -o json").out, live.out);
  EXPECT_EQ(run("tar czf again.tgz whichrank-bundle && whichrank diagnose again.tgz -o json").out, live.out);
}

TEST_F(Bundle, HoldsTheDiagnosisOfPodsThatAreGone) {
  add("diagnoses.whichrank.dev", diagnosis());
  EXPECT_THAT(run("whichrank bundle job/llm -f b >/dev/null && whichrank diagnose b").out,
              HasSubstr("The operator's words."));
}

TEST_F(Bundle, MasksSecrets) {
  add("pods", with(failed_pod(0), R"(
    metadata: {annotations: {a/last-applied: '{"value": "hidden1"}', a/token: hidden2}}
    spec:
      containers:
        - name: trainer
          command: [train, --api-key, hidden3, --password=hidden4, --steps, shown1]
          env: [{name: ANYTHING, value: hidden5}, {name: STORE_KEY, value: hidden6-long}, {name: NCCL_IB_HCA, value: shown2},
                {name: NCCL_TOKEN, value: hidden7}])"));
  set_log(
      "llm-0",
      "T logging in with hidden6-long\nT HF_TOKEN=hidden8\nT -----BEGIN PRIVATE KEY-----\nT hidden9AAAA\nT hiddenA==\n"
      "T -----END PRIVATE KEY-----\nT shown3\n" +
          std::string(65'520, '.') + " https://me:hiddenB@store/ shown4");
  const std::string content = run("whichrank bundle job/llm >/dev/null && tar xOf *.gz").out;
  EXPECT_THAT(content, Not(HasSubstr("hidden")));
  EXPECT_THAT(content, ContainsRegex("shown1.*shown2.*shown3.*shown4"));
}

TEST_F(Bundle, OfTheFirstReleaseStillOpens) {
  const std::string command =
      "whichrank diagnose " + shell_word(source_path("tests/cli/stored/schema-1.whichrank.tar.gz"));
  EXPECT_THAT(run(command).out, ContainsRegex("ank 2 .pod stall-2-zl55t, node node-1.*operator's Diagnosis stall-"));
  EXPECT_THAT(run(command + " --logs-only").out,
              ContainsRegex("^CollectiveTimeout.*ank 2 .pod stall-2-zl55t, node node-1"));
}

TEST_F(Bundle, RefusesInOneLine) {
  add_stalled_job();
  expect_refusal("bundle llm", "llm is not KIND/NAME");
  expect_refusal("bundle job/none", "has no pods");
  expect_refusal("bundle job/llm -f none/b", "cannot create none/b");
  run("whichrank bundle job/llm -f b; head -c -20 b >cut; tar xf b; sed -i '/schema/s/1/2/' */bundle.json");
  expect_refusal("bundle job/llm -f b", "File exists");
  expect_refusal("diagnose cut", "damaged or cut short");
  expect_refusal("diagnose whichrank-bundle", "it has schema 2");
  expect_refusal("diagnose b cut", "must be named alone");
  const Outcome full =
      run("rm $FAKE_CLUSTER/calls; trap '' XFSZ; ulimit -f 1; whichrank bundle job/llm -f large; ls large*");
  EXPECT_THAT(full.err, HasSubstr("cannot write large: File too large"));
  EXPECT_EQ(full.out, "");
}

}  // namespace
}  // namespace whichrank::test
