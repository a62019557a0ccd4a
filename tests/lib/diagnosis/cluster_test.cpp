// What pod states and preflight findings add to the logs.

#include "tests/lib/diagnosis/engine.h"

namespace whichrank::test {
namespace {

constexpr WallTime kFailure(1735725600s);
const std::string kStamp = "2025-01-01T10:00:00Z ";

std::vector<PodState> three_pods(PodOutcome fate_of_last = PodOutcome::running, std::optional<WallTime> ended_at = {}) {
  std::vector<PodState> pods;
  for (const int index : {0, 1, 2}) {
    const std::string number = std::to_string(index);
    pods.push_back({.pod = std::string("llm-") + static_cast<char>('a' + index),
                    .kube_namespace = "research",
                    .node = "gpu-" + number,
                    .address = "10.0.0." + number,
                    .index = index});
  }
  pods[2].outcome = fate_of_last;
  pods[2].ended_at = ended_at;
  return pods;
}

Files victims() { return {{"llm-a.log", kStamp + lost_peer_of(0)}, {"llm-b.log", kStamp + lost_peer_of(1)}}; }

const Culprit kLast{2, "llm-c", "gpu-2"};

TEST(PodStates, APodThatTheClusterEndedIsTheCulpritEvenWithoutADigest) {
  for (const PodOutcome outcome : {PodOutcome::oom_killed, PodOutcome::evicted, PodOutcome::preempted,
                                   PodOutcome::deleted, PodOutcome::node_lost, PodOutcome::unschedulable}) {
    EXPECT_THAT(diagnose(victims(), three_pods(outcome, kFailure - 1s)).culprits, ElementsAre(kLast))
        << static_cast<int>(outcome);
  }
  const Verdict verdict = diagnose(victims(), three_pods(PodOutcome::oom_killed));
  EXPECT_EQ(verdict.reason, "HostOutOfMemory");
  EXPECT_EQ(verdict.summary,
            "Rank 2 (pod llm-c, node gpu-2) was killed for exceeding its memory limit; ranks 0, 1 waited in vain.");
  EXPECT_THAT(verdict.next, HasSubstr("kubectl -n research describe pod llm-c"));
}

TEST(PodStates, CleaningUpIsNoCause) {
  EXPECT_THAT(diagnose(victims(), three_pods(PodOutcome::deleted, kFailure + 30s)).culprits, IsEmpty());

  std::vector<PodState> all_deleted = three_pods(PodOutcome::deleted, kFailure + 1s);
  all_deleted[1].outcome = PodOutcome::deleted;
  all_deleted[1].ended_at = kFailure + 1s;
  EXPECT_THAT(diagnose(victims(), all_deleted).culprits, IsEmpty());

  std::vector<PodState> terminated = three_pods(PodOutcome::failed, kFailure + 2s);
  terminated[2].exit_code = 143;
  EXPECT_THAT(guilty_ranks(diagnose({{"llm-a.log", kStamp + "[rank0]: KeyError: 'x'\n"}}, terminated)), ElementsAre(0));
}

TEST(PodStates, APendingOrDeletedPodAloneIsNoFailure) {
  EXPECT_FALSE(diagnose({}, three_pods(PodOutcome::unschedulable)).failed());
  EXPECT_FALSE(diagnose({}, three_pods(PodOutcome::deleted)).failed());
  EXPECT_FALSE(diagnose({}, three_pods(PodOutcome::succeeded)).failed());
  EXPECT_TRUE(diagnose({}, three_pods(PodOutcome::evicted)).failed());
}

TEST(PodStates, AnExitCodeWithoutAKnownMessageIsAFailure) {
  std::vector<PodState> pods = three_pods(PodOutcome::failed);
  pods[2].exit_code = 3;
  const Verdict verdict = diagnose({{"llm-c.log", "giving up\n"}}, pods);
  EXPECT_EQ(verdict.reason, "Unrecognized");
  EXPECT_EQ(verdict.summary, "Pod llm-c (node gpu-2) exited with 3 and printed no known error.");
  EXPECT_THAT(verdict.next, testing::StartsWith("Look up what this exit code means"));
  EXPECT_THAT(verdict.culprit_last_lines, ElementsAre("giving up"));
  EXPECT_THAT(verdict.next, HasSubstr("kubectl -n research logs llm-c"));
}

TEST(PodStates, TheIndexPlacesASilentPodWhoseDigestHasArrived) {
  Files files{{"llm-a.log", timeout_of(0)}, {"llm-b.log", timeout_of(1)}};
  EXPECT_THAT(diagnose(files, three_pods()).culprits, IsEmpty());
  files["llm-c.log"] = "";
  const Verdict verdict = diagnose(files, three_pods());
  EXPECT_THAT(verdict.culprits, ElementsAre(kLast));
  EXPECT_THAT(verdict.next, HasSubstr("kubectl -n research logs llm-c --tail 50"));
}

TEST(PodStates, APeersAddressLeadsToItsPod) {
  const std::string error =
      "NET/IB : Got completion from peer 10.0.0.2<4000> with error 12, opcode 0, len 0, vendor err 129\n";
  EXPECT_THAT(diagnose({{"llm-a.log", error}, {"llm-b.log", error}}, three_pods()).culprits,
              ElementsAre(Culprit{{}, "llm-c", "gpu-2"}));
}

TEST(PodStates, TheKernelLogExplainsAFailureButMakesNone) {
  std::vector<PodState> pods = three_pods();
  pods[2].kernel_log = {"NVRM: Xid (PCI:0000:3b:00): 79, pid=4242, GPU has fallen off the bus."};
  EXPECT_FALSE(diagnose({{"llm-a.log", "step 1\n"}}, pods).failed());
  const Verdict verdict = diagnose(victims(), pods);
  EXPECT_EQ(verdict.reason + " " + std::string(to_string(verdict.owner)), "GpuHardwareError node");
  EXPECT_THAT(verdict.culprits, ElementsAre(kLast));
}

const std::string kProtectionError =
    "NET/IB : Got completion from peer 10.0.0.9<4000> with error 4, opcode 0, len 0, vendor err 81\n";
const Finding kAcsOff{
    .id = "acs", .status = Status::pass, .summary = "No bridge redirects.", .rules_out = {"acs-enabled"}};
const Finding kAcsOn{.id = "acs",
                     .status = Status::fail,
                     .summary = "Bridge 3a:00.0 redirects.",
                     .next = "setpci",
                     .confirms = {"acs-enabled"}};

TEST(Findings, RuleOutACauseOnlyIfEveryPodsDo) {
  std::vector<PodState> pods = three_pods();
  pods[0].findings = pods[1].findings = {kAcsOff};
  EXPECT_EQ(status_of(diagnose({{"llm-a.log", kProtectionError}}, pods), "acs-enabled"), "possible");
  pods[2].findings = {kAcsOff};
  const Verdict verdict = diagnose({{"llm-a.log", kProtectionError}}, pods);
  EXPECT_EQ(verdict.causes.back().id + " " + std::string(to_string(verdict.causes.back().status)),
            "acs-enabled ruled-out");
  EXPECT_THAT(verdict.next, HasSubstr("iommu"));
}

TEST(Findings, ConfirmACauseFromAFileOrFromALineOfTheLog) {
  const Json report = to_json(PreflightReport{.checks = {kAcsOn}});
  for (const Files& files : {Files{{"job.log", kProtectionError}, {"preflight.json", dump_json(report, 2)}},
                             Files{{"job.log", kStamp + dump_json(report) + "\n" + kProtectionError}},
                             Files{{"job.log", dump_json(report) + "\n" + kProtectionError}}}) {
    const Verdict verdict = diagnose(files);
    EXPECT_EQ(verdict.causes[0].why, "Bridge 3a:00.0 redirects.");
    EXPECT_EQ(
        std::string(to_string(verdict.certainty)) + " " + std::string(to_string(verdict.owner)) + " " + verdict.next,
        "proven node setpci");
  }
  EXPECT_EQ(status_of(diagnose({{"job.log", kProtectionError},
                                {"p.json", dump_json(to_json(PreflightReport{.checks = {kAcsOff}}))}}),
                      "acs-enabled"),
            "ruled-out");
}

TEST(LoneSidecar, NeverBlamesAnyoneButTheRealCulprit) {
  for (const std::string& name : recording_names()) {
    const Files files = recording(name);
    const std::vector<int> guilty = guilty_ranks(diagnose(files));
    for (const auto& [file, content] : files) {
      if (!file.ends_with(".log")) continue;
      const Digest digest = digest_of(file, content);
      EXPECT_THAT(guilty_ranks(diagnosis::judge(catalogue(), {&digest, 1})), testing::IsSubsetOf(guilty))
          << name << " " << file;
    }
  }
}

}  // namespace
}  // namespace whichrank::test
