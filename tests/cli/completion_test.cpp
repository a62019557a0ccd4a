#include "tests/cli/fake_cluster.h"

namespace whichrank::test {
namespace {

using Completion = FakeCluster;

TEST_F(Completion, AnswersAsKubectlExpects) {
  add("jobs.batch", with({}, "metadata: {name: llm}"));
  add("jobs.batch", with({}, "metadata: {name: 'l;reboot'}"));
  add("namespaces", with({}, "metadata: {name: team}"));
  const auto offer = [&](const std::string& words) { return run("kubectl_complete-whichrank " + words).out; };
  EXPECT_EQ(offer("d"), "diagnose\ndoctor\n:4\n");
  EXPECT_EQ(offer("-n nodes bu"), "bundle\n:4\n");
  EXPECT_EQ(offer("diagnose --no"), "--no-quotes\n:4\n");
  EXPECT_EQ(offer("nodes -o ''"), "text\njson\n:4\n");
  EXPECT_EQ(offer("diagnose --output=h"), "html\n:4\n");
  EXPECT_EQ(offer("diagnose --no-quotes py"), "pytorchjob/\n:2\n");
  EXPECT_EQ(offer("diagnose logs/"), ":0\n");
  EXPECT_EQ(offer("doctor -n t"), "team\n:4\n");
  EXPECT_EQ(offer("explain acs"), "acs-enabled\n:4\n");
  EXPECT_EQ(offer("bundle --context=far job/l"), "job/llm\n:4\n");
  EXPECT_THAT(run(R"(tail -n 1 "$FAKE_CLUSTER/calls")").out, testing::HasSubstr("[--context=far]"));
}

TEST_F(Completion, WorksInBash) {
  EXPECT_EQ(run(R"(source <(whichrank completion bash); COMP_WORDS=(whichrank diagnose --output = j) COMP_CWORD=4
                   _whichrank whichrank; echo "${COMPREPLY[@]}")")
                .out,
            "json\n");
  expect_refusal("completion csh", "csh");
}

}  // namespace
}  // namespace whichrank::test
