#include "lib/jobs/pod.h"
#include "lib/jobs/peers.h"

#include <gmock/gmock.h>

#include "lib/base/text.h"
#include "lib/jobs/kernel_lines.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/node_facts.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;
using ::testing::HasSubstr;

PodOutcome outcome(const std::string& status, const std::string& metadata = "") {
  return pod_of(yaml("{metadata: {" + metadata + "}, spec: {restartPolicy: Never}, status: {" + status + "}}"))
      .state.outcome;
}

std::string ended(const std::string& how, const std::string& second = "10") {
  return "containerStatuses: [{name: main, state: {terminated: {finishedAt: '2026-01-01T00:00:" + second + "Z', " +
         how + "}}}]";
}

std::string disrupted(const std::string& reason) {
  return "conditions: [{type: DisruptionTarget, status: 'True', reason: " + reason + "}], " + ended("exitCode: 137");
}

TEST(PodFates, ComeFromContainersAndConditions) {
  EXPECT_EQ(outcome("phase: Pending"), PodOutcome::starting);
  EXPECT_EQ(outcome("phase: Running"), PodOutcome::running);
  EXPECT_EQ(outcome("phase: Running, " + ended("exitCode: 0")), PodOutcome::succeeded);
  EXPECT_EQ(outcome(ended("exitCode: 1")), PodOutcome::failed);
  EXPECT_EQ(outcome(ended("exitCode: 137, reason: OOMKilled")), PodOutcome::oom_killed);
  EXPECT_EQ(outcome(disrupted("PreemptionByScheduler")), PodOutcome::preempted);
  EXPECT_EQ(outcome(disrupted("EvictionByEvictionAPI")), PodOutcome::evicted);
  EXPECT_EQ(outcome(disrupted("DeletionByTaintManager")), PodOutcome::node_lost);
  EXPECT_EQ(outcome("phase: Pending, conditions: [{type: PodScheduled, reason: Unschedulable}]"),
            PodOutcome::unschedulable);
  EXPECT_EQ(outcome("initContainerStatuses: [{name: whichrank-preflight, lastState: {terminated: {exitCode: 91}}}]"),
            PodOutcome::blocked);
}

TEST(PodFates, APodThatEndsBecauseItWasDeletedDidNotFail) {
  const std::string deleted = "deletionTimestamp: '2026-01-01T00:00:50Z', deletionGracePeriodSeconds: 30";
  EXPECT_EQ(outcome(ended("exitCode: 143", "21"), deleted), PodOutcome::deleted);
  EXPECT_EQ(outcome(ended("exitCode: 1", "19"), deleted), PodOutcome::failed);
}

TEST(KernelLines, APodSeesOnlyItsOwnKillsAndNoProcessNames) {
  const std::vector<KernelLine> lines = {
      {1, "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/kubepods/podother/c,task=theirs,pid=11,uid=0"},
      {1, "Memory cgroup out of memory: Killed process 11 (theirs)"},
      {2, "oom-kill:constraint=CONSTRAINT_MEMCG,task_memcg=/kubepods-poda_b.slice/c,task=mine,pid=12,uid=0"},
      {2, "Memory cgroup out of memory: Killed process 12 (mine)"},
      {3, "NVRM: Xid (PCI:0000:3b:00): 79, pid=11, name=theirs, GPU has fallen off the bus."}};
  std::vector<std::string> texts;
  for (const KernelLine& line : kernel_lines_for("a-b", lines)) texts.push_back(line.text);
  EXPECT_THAT(texts, ::testing::ElementsAre(lines[3].text, "NVRM: Xid (PCI:0000:3b:00): 79,"));
}

TEST(Peers, OnlyAGangsPodsDependOnEachOther) {
  Json pod = yaml("{metadata: {name: a, labels: {batch.kubernetes.io/job-name: sweep}}}");
  EXPECT_TRUE(peer_from_json(to_json(peer_of(pod))).independent);
  pod["metadata"]["annotations"]["whichrank.dev/workload"] = "gang";
  EXPECT_FALSE(peer_of(pod).independent);
}

TEST(KernelLines, KeepWhatSaysHowGraveAGpuFaultIs) {
  const auto visible = [](const std::string& text) {
    return kernel_lines_for<KernelLine>("a-b", {{1, text}}).at(0).text;
  };
  const std::string xid = "NVRM: Xid (PCI:0000:3b:00): 149,";
  const std::string severity = " NETIR Fatal XC0 i0 Link 01 (0x1)";
  EXPECT_EQ(visible(xid + " pid=7, name=se,cret," + severity), xid + severity);
  const std::string from_switch = "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 3";
  EXPECT_EQ(visible(from_switch), from_switch);
}

TEST(Notices, FitKubectlDescribeWhateverTheyQuote) {
  Json verdict = yaml("{reason: 'Odd reason!', culprits: [{pod: a}], causes: [{id: acs-enabled, status: ruled-out}]}");
  verdict["summary"] = "\x1b[2J" + std::string(400, 'x') + "\nEvents: none";
  const VerdictSummary notice = summary_of(verdict_from_json(verdict));
  EXPECT_EQ(notice.reason, "Oddreason");
  const std::string text = diagnosis_annotation(notice, "b");
  EXPECT_THAT(text, HasSubstr("another pod"));
  EXPECT_THAT(text, HasSubstr("Ruled out: acs-enabled"));
  for (const std::string& line : split(text, '\n')) {
    EXPECT_LE(line.size(), 130U);
    EXPECT_EQ(line, printable(line));
  }
}

TEST(Notices, OnlyAProvenBugIsACodeFaultAndOnlyTheCulpritsNodeIsFaulty) {
  EXPECT_EQ(condition_type({.owner = Owner::code, .certainty = Certainty::proven_by(Proof::uncaught_exception)}, "a"),
            "whichrank.dev/CodeFault");
  EXPECT_EQ(condition_type({.owner = Owner::code, .certainty = Certainty::likely}, "a"), "");
  const VerdictSummary node{
      .owner = Owner::node, .certainty = Certainty::proven_by(Proof::cluster_outcome), .culprit_pods = {"a"}};
  EXPECT_EQ(condition_type(node, "a"), "whichrank.dev/NodeFault");
  EXPECT_EQ(condition_type(node, "b"), "");
}

}  // namespace
}  // namespace whichrank::jobs
