#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/kinds.h"
#include "tests/cli/fake_cluster.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

constexpr const char* kOutOfMemory =
    "Traceback (most recent call last):\n[rank0]: torch.OutOfMemoryError: CUDA out of memory.\n";

std::string steps_until(WallTime last) {
  return format_time(last - 1s, true) + " step 1 loss 0.9\n" + format_time(last, true) + " step 2 loss 0.8\n";
}

class DiagnoseJob : public FakeCluster {
 protected:
  std::string verdict(const std::string& arguments = "job/llm") const {
    return run("whichrank diagnose " + arguments).out;
  }
};

TEST_F(DiagnoseJob, NamesTheRankPodAndNodeWithoutTheChart) {
  add_stalled_job();
  const Outcome outcome = run("kubectl-whichrank diagnose job/llm");
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.out, ContainsRegex("^CollectiveTimeout: .*rank 2 .pod llm-2, node gpu-2. never entered"));
  EXPECT_THAT(outcome.out, HasSubstr("kubectl -n team logs llm-2 --tail 50"));
  EXPECT_THAT(outcome.out, HasSubstr("llm-0/trainer.log:"));
  for (const char* name : {"pod/llm-0", "job.batch/llm", "Jobs/llm"}) EXPECT_EQ(verdict(name), outcome.out) << name;
  EXPECT_EQ(json("diagnose job/llm")["culprits"][0]["rank"], 2);
  EXPECT_THAT(verdict("job/llm -o html"), HasSubstr("rank 2: culprit"));
}

TEST_F(DiagnoseJob, PassesItsFlagsOnAsSingleWords) {
  add_stalled_job();
  verdict("job/llm -n team --context 'a b; touch x' --kubeconfig=-f");
  EXPECT_EQ(
      run(R"(grep -cF '[--namespace=team][--context=a b; touch x][--kubeconfig=-f]' "$FAKE_CLUSTER/calls"; ls)").out,
      "7\n");
  EXPECT_THAT(run(R"(whichrank -n first diagnose job/llm; cat "$FAKE_CLUSTER/calls")").out,
              HasSubstr("[--namespace=first]"));
}

TEST_F(DiagnoseJob, ReadsAPathThatExistsAsAPath) {
  add_stalled_job();
  home_.write("job/llm", kOutOfMemory);
  EXPECT_THAT(verdict(), StartsWith("GpuOutOfMemory"));
}

TEST_F(DiagnoseJob, FindsEveryKindOfJob) {
  const auto kubeflow = [](const std::string& kind) {
    return "labels: {training.kubeflow.org/job-name: NAME}, ownerReferences: [{controller: true, kind: " + kind + "}]";
  };
  const std::map<std::string, std::string> metadata{
      {"job", "labels: {batch.kubernetes.io/job-name: NAME}"},
      {"jobset", "labels: {jobset.sigs.k8s.io/jobset-name: NAME, batch.kubernetes.io/job-name: child}"},
      {"trainjob", "labels: {jobset.sigs.k8s.io/jobset-name: NAME, trainer.kubeflow.org/trainjob-ancestor-step: t}"},
      {"pytorchjob", "labels: {training.kubeflow.org/job-name: NAME}"},
      {"mpijob", "labels: {training.kubeflow.org/job-name: NAME, training.kubeflow.org/job-role: launcher}"},
      {"vcjob", "labels: {volcano.sh/job-name: NAME}"},
      {"leaderworkerset", "labels: {leaderworkerset.sigs.k8s.io/name: NAME}"},
      {"raycluster", "labels: {ray.io/cluster: NAME}"},
      {"statefulset",
       "labels: {statefulset.kubernetes.io/pod-name: p}, ownerReferences: [{controller: true, kind: StatefulSet, name: "
       "NAME}]"},
      {"deployment", "labels: {pod-template-hash: 5f7}, ownerReferences: [{kind: ReplicaSet, name: NAME-5f7}]"},
      {"tfjob", kubeflow("TFJob")},
      {"jaxjob", kubeflow("JAXJob")},
      {"xgboostjob", kubeflow("XGBoostJob")},
      {"paddlejob", kubeflow("PaddleJob")},
      {"rayjob", "labels: {ray.io/cluster: NAME-b7x2q}"},
      {"rayservice", "labels: {ray.io/cluster: NAME-raycluster-b7x2q, ray.io/serve: 'true'}"},
      {"podcliquescalinggroup", "labels: {grove.io/podcliquescalinggroup: NAME, grove.io/podgang: base}"},
      {"podgang", "labels: {grove.io/podgang: NAME}"},
      {"skypilot", "labels: {skypilot-cluster-name: NAME}"},
      {"podgroup", "annotations: {pod-group-name: NAME}"},
      {"group", "labels: {whichrank.dev/job: NAME}"},
      {"pod", "labels: {}"}};
  for (const jobs::Kind& kind : jobs::all_kinds()) {
    const std::string name = std::string(kind.word) + "-x";
    std::string own = metadata.at(std::string(kind.word));
    if (const std::size_t at = own.find("NAME"); at != std::string::npos) own.replace(at, 4, name);
    add("pods", with(with(failed_pod(0), "metadata: {labels: null, ownerReferences: null}"),
                     "metadata: {name: " + name + ", " + own + "}"));
    set_log(name, kOutOfMemory);
  }
  for (const auto& [word, ignored] : metadata) {
    EXPECT_THAT(verdict(word + "/" + word + "-x"), ContainsRegex("^GpuOutOfMemory.*pod " + word + "-x,")) << word;
  }
  EXPECT_THAT(verdict("job/child"), HasSubstr("pod jobset-x,"));
  expect_refusal("diagnose pytorchjob/mpijob-x", "has no pods");
  expect_refusal("diagnose sts/other", "has no pods");
  expect_refusal("diagnose rayjob/rayjob", "has no pods");
  expect_refusal("diagnose podgroup/pod-x", "has no pods");
}

TEST_F(DiagnoseJob, JudgesAGroupThatOnlyTheSpecNamesWithoutItsEarlierNamesake) {
  const auto member = [](const Json& base, const std::string& name, const std::string& hour) {
    return with(base, "{metadata: {labels: null, ownerReferences: null, name: " + name +
                          ", creationTimestamp: '2026-12-25T" + hour +
                          ":00:00Z'}, spec: {restartPolicy: Never, schedulingGroup: {podGroupName: g}}}");
  };
  add("pods", with(member(failed_pod(0, 0), "old", "01"), R"(status: {phase: Succeeded, containerStatuses: [
    {name: trainer, state: {terminated: {exitCode: 0, finishedAt: "2026-12-25T02:00:00Z"}}}]})"));
  add("pods", member(failed_pod(0), "a", "06"));
  add("pods", member(failed_pod(1), "b", "06"));
  add("pods", with(member(failed_pod(2), "stranger", "06"), "spec: {schedulingGroup: null}"));
  for (const char* name : {"old", "a", "b", "stranger"}) set_log(name, name == std::string("b") ? kOutOfMemory : "");
  for (const std::string name : {"podgroup/g", "pod/a"}) {
    EXPECT_THAT(verdict(name), ContainsRegex("^GpuOutOfMemory.*pod b,")) << name;
  }
  EXPECT_EQ(run("whichrank bundle podgroup/g -f g.tgz >&2; tar tzf g.tgz | grep -o '/logs/[a-z]*' | sort -u").out,
            "/logs/a\n/logs/b\n");
  EXPECT_EQ(run("kubectl_complete-whichrank top podgroup/").out, "podgroup/g\n:0\n");
}

TEST_F(DiagnoseJob, JudgesTheLatestAttemptThatFailed) {
  const auto later = [](const Json& pod, const std::string& name, const std::string& hour) {
    return with(pod, "metadata: {name: " + name + ", creationTimestamp: '2026-12-25T" + hour + ":00:00Z'}");
  };
  add("pods", failed_pod(0));
  add("pods", later(failed_pod(0), "second", "08"));
  add("pods", later(pod(0), "third", "09"));
  set_log("llm-0", "[rank0]: KeyError: 'first'\n");
  set_log("second", kOutOfMemory);
  set_log("third", steps_until(wall_now()));
  EXPECT_THAT(verdict(), ContainsRegex("^GpuOutOfMemory.*pod second.*diagnose pod/third"));
  EXPECT_THAT(verdict("pod/llm-0"), HasSubstr("KeyError"));
  EXPECT_EQ(run("whichrank diagnose pod/third").status, 0);
}

TEST_F(DiagnoseJob, FindsTheFailureInAContainersPreviousRun) {
  for (const char* state : {"running", "waiting"}) {
    cluster_.write("pods", "");
    add("pods", with(pod(0), std::string("status: {containerStatuses: [{name: trainer, state: {") + state +
                                 ": {}}, lastState: {terminated: {exitCode: 1, reason: Error}}}]}"));
    set_log("llm-0", kOutOfMemory, "trainer.previous");
    set_log("llm-0", "step 1\nstep 2\nstep 3\n");
    EXPECT_THAT(verdict(), ContainsRegex("^GpuOutOfMemory.*llm-0/trainer.previous.log:2")) << state;
  }
}

TEST_F(DiagnoseJob, LeavesAHelpersOutputAlone) {
  add("pods",
      with(pod(0), R"({spec: {containers: [{name: proxy}, {name: trainer, resources: {limits: {nvidia.com/gpu: 1}}}]},
    status: {containerStatuses: [{name: proxy, state: {running: {}}}, {name: trainer, state: {running: {}}}]}})"));
  set_log("llm-0", kOutOfMemory, "proxy");
  set_log("llm-0", "step 1\n");
  EXPECT_THAT(verdict(), StartsWith("No failure found in 1 line"));
}

TEST_F(DiagnoseJob, ExplainsABlockedPod) {
  add("pods",
      with(pod(1), R"(status: {phase: Failed, initContainerStatuses: [{name: whichrank-preflight, state: {terminated:
    {exitCode: 91, message: "rdma-ports failed: The port is DOWN.\nNext: Check the cable.\nBlocked."}}}]})"));
  EXPECT_THAT(verdict(),
              StartsWith("PreflightFailed: The preflight blocked pod llm-1 on node gpu-1. rdma-ports failed: The "
                         "port is DOWN.\nNext: Check the cable.\n"));
}

TEST_F(DiagnoseJob, DoesNotTakeAnUnreadLogForSilence) {
  add_stalled_job();
  set_log("llm-2", "unable to retrieve container logs for containerd://1f");
  EXPECT_EQ(json("diagnose job/llm")["culprits"], Json::array());
  refuse("logs/llm-2/trainer");
  EXPECT_EQ(json("diagnose job/llm")["culprits"], Json::array());
  EXPECT_THAT(verdict(), HasSubstr("The logs of 1 of 4 pods were not read in full"));
}

TEST_F(DiagnoseJob, ReadsSomePodsAtOnceButNotAll) {
  for (int i = 0; i < 20; ++i) add("pods", pod(i)), set_log("llm-" + std::to_string(i), "step 1\n");
  cluster_.write("slow", "");
  EXPECT_THAT(verdict(), StartsWith("No failure found in 20 lines"));
  const auto most = parse_int(trim(run(R"(sort -n "$FAKE_CLUSTER/at-once" | tail -n 1)").out));
  EXPECT_GT(most, 1);
  EXPECT_LE(most, 8);
}

TEST_F(DiagnoseJob, UsesTheDiagnosisOfPodsThatAreGone) {
  add(kDiagnoses, with(diagnosis(), "status: {reason: PeerLost, published: '2026-12-24T00:00:00Z'}"));
  add(kDiagnoses, diagnosis());
  add(kDiagnoses, with(diagnosis(), "{spec: {job: {name: other}}, status: {reason: PeerLost, culprits: []}}"));
  EXPECT_THAT(verdict(),
              ContainsRegex("^CollectiveTimeout: The operator's words.*Diagnosis llm-1a2b .*the pods are gone"));
  EXPECT_EQ(verdict("pod/llm-2"), verdict());
  EXPECT_THAT(verdict("job/llm --no-quotes"), StartsWith("CollectiveTimeout: It began at rank 2"));
  EXPECT_THAT(verdict("job/llm -o html"), HasSubstr("rank 3: waiting"));
  expect_refusal("diagnose job/llm --logs-only", "pods are gone");
}

TEST_F(DiagnoseJob, UsesTheDiagnosisOnlyIfItKnowsMore) {
  add_stalled_job();
  const auto given = [&](const std::string& change, const std::string& flags = "") {
    cluster_.write(kDiagnoses, dump_json(with(diagnosis(), change)));
    return verdict("job/llm " + flags);
  };
  const std::string dumps = "status: {evidence: [{source: trace_2, line: 0}]}";
  EXPECT_THAT(given("{}"), ContainsRegex("never entered.*Diagnosis llm-1a2b .* says CollectiveTimeout"));
  EXPECT_THAT(given(dumps), HasSubstr("because it rests on dumps"));
  EXPECT_THAT(given("status: {pods: 5}"), HasSubstr("because some of the pods are gone"));
  EXPECT_THAT(given("status: {causes: [{id: acs-enabled, status: confirmed}]}"), HasSubstr("because it confirms"));
  EXPECT_THAT(given(dumps, "--logs-only"), Not(HasSubstr("Diagnosis")));
  EXPECT_THAT(given("{spec: {job: {uid: namesake}}, status: {pods: 5}}"), Not(HasSubstr("Diagnosis")));
  EXPECT_THAT(given("status: {pods: 5, published: '2026-12-25T05:00:00Z'}"), Not(HasSubstr("Diagnosis")));
}

TEST_F(DiagnoseJob, ShowsALiveStallUntilItIsWithdrawn) {
  add("pods", pod(0));
  set_log("llm-0", "step 1\n");
  cluster_.write(kDiagnoses, dump_json(with(diagnosis(), "status: {reason: CollectiveStalled}")));
  EXPECT_THAT(verdict(), ContainsRegex("^CollectiveStalled.*logs show no failure"));
  cluster_.write(kDiagnoses, dump_json(with(diagnosis(), "status: {reason: CollectiveStalled, withdrawn: true}")));
  EXPECT_THAT(verdict(), ContainsRegex("^No failure.*was withdrawn"));
}

TEST_F(DiagnoseJob, ShowsAStallThatIsOnlyAnAnnotation) {
  add("pods",
      with(
          pod(0),
          R"(metadata: {annotations: {whichrank.dev/diagnosis: "CollectiveStalled: Rank 2\nsleeps.\nNext: Wake it."}})"));
  set_log("llm-0", "step 1\n");
  EXPECT_THAT(verdict(), StartsWith("CollectiveStalled: Pod llm-0 says: Rank 2 sleeps.\nNext: Wake it.\n"));
}

TEST_F(DiagnoseJob, RefusesInOneLine) {
  expect_refusal("diagnose job/llm -n team", "job/llm has no pods in namespace team, and no Diagnosis");
  expect_refusal("diagnose job/llm .", "must be named alone");
  expect_refusal("diagnose 'job/a,b'", "No such file");
  add("pods", pod(0));
  refuse("logs/llm-0/trainer");
  expect_refusal("diagnose job/llm", "cannot read llm-0/trainer.log: kubectl: Error from server (Forbidden)");
  refuse("pods", "\x1b[2JThe connection was refused");
  expect_refusal("diagnose job/llm", "whichrank: kubectl: The connection was refused");
  EXPECT_THAT(run("program=$(command -v whichrank); PATH=/none $program diagnose job/llm").err,
              HasSubstr("kubectl is not on the PATH"));
}

TEST_F(DiagnoseJob, NotesAnErrorThatARunningPodSurvived) {
  add("pods", pod(0));
  set_log("llm-0", kOutOfMemory);
  EXPECT_THAT(verdict(), ContainsRegex("^No failure.*CUDA out of memory"));
}

TEST_F(DiagnoseJob, ExitsZeroForARunningJobOnlyIfSomethingShowsThatItIsWell) {
  const auto exit_code = [&](const std::string& log, const std::string& change = "{}") {
    cluster_.write("pods", "");
    add("pods", with(pod(0), change));
    set_log("llm-0", log);
    return run("whichrank diagnose job/llm").status;
  };
  const auto with_map = [](const std::string& state, WallTime expires) {
    const Json map = {{"at", format_time(expires - 1min)}, {"expires", format_time(expires)}, {"state", state}};
    return "metadata: {annotations: {whichrank.dev/ranks: '" + dump_json(map) + "'}}";
  };
  const WallTime now = wall_now();
  const std::string old_steps = steps_until(now - 1h);
  EXPECT_EQ(exit_code(steps_until(now)), 0);
  EXPECT_EQ(exit_code(old_steps), 2);
  EXPECT_THAT(verdict(), HasSubstr("is unknown. Its logs show no progress since"));
  EXPECT_EQ(exit_code(steps_until(now - 2s) + format_time(now, true) + " [rank0]: ValueError: bad batch\n"), 2);
  EXPECT_EQ(exit_code(old_steps, with_map("moving", now + 10min)), 0);
  EXPECT_EQ(exit_code(old_steps, with_map("moving", now - 1min)), 2);
  EXPECT_EQ(exit_code(old_steps, with_map("unknown", now + 10min)), 2);
  EXPECT_EQ(exit_code(old_steps, "status: {phase: Succeeded}"), 0);
}

TEST_F(DiagnoseJob, FindsARestartedContainerHealthyOnceItTrainsOn) {
  add("pods",
      with(pod(0),
           R"(status: {containerStatuses: [{name: trainer, state: {running: {startedAt: "2026-01-01T07:00:10Z"}},
    lastState: {terminated: {exitCode: 1, finishedAt: "2026-01-01T07:00:00Z"}}}]})"));
  set_log("llm-0", std::string("2026-01-01T06:59:00.000000000Z step 9 loss 0.5\n") + kOutOfMemory, "trainer.previous");
  set_log("llm-0", "2026-01-01T07:00:11.000000000Z loading\n");
  EXPECT_THAT(verdict(), StartsWith("GpuOutOfMemory"));
  set_log("llm-0", "2026-01-01T07:01:00.000000000Z step 1 loss 0.9\n2026-01-01T07:01:01.000000000Z step 2 loss 0.8\n");
  EXPECT_THAT(verdict(), ContainsRegex("^The job has recovered.*Before that, GpuOutOfMemory"));
}

TEST_F(DiagnoseJob, PrefersAHangsDiagnosisToTheSignalThatEndedIt) {
  for (int i = 0; i < 4; ++i) {
    add("pods", with(failed_pod(i, 143), "metadata: {labels: {whichrank.dev/verdict: llm-1a2b}}"));
    set_log("llm-" + std::to_string(i), "step 1 loss 0.9\n");
  }
  add(kDiagnoses, with(diagnosis(), "status: {reason: CollectiveStalled, live: true}"));
  EXPECT_THAT(verdict(), ContainsRegex("^CollectiveStalled.*rank 2.*hung before it was stopped"));
}

}  // namespace
}  // namespace whichrank::test
