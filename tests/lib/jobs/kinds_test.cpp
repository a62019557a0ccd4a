#include "lib/jobs/kinds.h"

#include "lib/jobs/attempts.h"
#include "lib/jobs/ownership.h"
#include "lib/jobs/preflight_settings.h"
#include "tests/lib/jobs/generated_pods.h"

namespace whichrank::jobs {
namespace {

const std::string kSomeUid = "0b5c1f0e-7a41-4c1d-9d6e-3f2a8b7c6d5e";

// Each way to put a plain pod into the group `g`.
const std::vector<std::string> kGroupMarks = {"metadata: {labels: {kueue.x-k8s.io/pod-group-name: g}}",
                                              "metadata: {annotations: {kueue.x-k8s.io/pod-group-name: g}}",
                                              "metadata: {annotations: {pod-group-name: g}}",
                                              "metadata: {annotations: {scheduling.k8s.io/group-name: g}}",
                                              "metadata: {labels: {scheduling.x-k8s.io/pod-group: g}}",
                                              "spec: {schedulingGroup: {podGroupName: g}}",
                                              "spec: {workloadRef: {name: g, podGroup: workers}}"};

JobRef job_with(const std::string& change, const std::string& more = "{}") {
  const Json plain =
      test::yaml("{metadata: {name: p, uid: own}, spec: {restartPolicy: Never, containers: [{name: c}]}}");
  return job_ref_of(patched(patched(plain, change), more));
}

TEST(Kinds, APodGroupIsOneGangHoweverItIsNamed) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string mark = make.one_of(kGroupMarks);
    const Json first = make.running(mark, "a");
    const JobRef job = job_ref_of(first);
    EXPECT_EQ(job_name_of(PodMarks(first), job).text(), "podgroup/g") << mark;
    EXPECT_EQ(job.key, job_ref_of(make.running(mark, "b")).key);
    EXPECT_EQ(job.workload, kGang);
    EXPECT_FALSE(job.selector.empty());
    EXPECT_FALSE(preflight_settings(first, Json::object()).contains(kSpansNodesSetting));
    EXPECT_EQ(preflight_settings(make.running("{}"), Json::object()).at(kSpansNodesSetting), "0");
  });
}

TEST(Kinds, AControllerOutranksAPodGroup) {
  const std::string replica = "metadata: {ownerReferences: [{controller: true, kind: ReplicaSet, name: a-5f7}]}";
  for_each_pod_seed([&](PodMaker& make) {
    const Json pod =
        make.running(make.one_of({kIndexedJob, kStatefulGang, kLwsLeader, kJobSetWorker, kRayWorker, replica}));
    const JobRef marked = job_ref_of(patched(pod, make.one_of(kGroupMarks)));
    EXPECT_EQ(marked.key, job_ref_of(pod).key);
    EXPECT_EQ(marked.workload, job_ref_of(pod).workload);
  });
}

TEST(Kinds, TheGroupsThatSchedulersGiveEveryPodChangeNothing) {
  for (const std::string& mark :
       {"pod-group-name: pg-p-" + kSomeUid, "scheduling.k8s.io/group-name: podgroup-" + kSomeUid,
        std::string("pod-group-name: 'a,b=c'")}) {
    EXPECT_EQ(job_with("metadata: {annotations: {" + mark + "}}").key, "Pod/p/own") << mark;
  }
  EXPECT_EQ(job_with("metadata: {annotations: {pod-group-name: pg-mine}}").kind, "PodGroup");
  EXPECT_EQ(job_with("metadata: {annotations: {pod-group-name: g}, ownerReferences: [{kind: Workflow}]}").kind, "Pod");
  const std::string server = "metadata: {ownerReferences: [{controller: true, kind: StatefulSet, name: a}]}";
  EXPECT_EQ(job_with(server, kGroupMarks[0]).workload, kService);
  EXPECT_EQ(job_with(server, kGroupMarks[5]).workload, kGang);
}

TEST(Kinds, KueueTellsAGroupsSizeAndEachPodsPlace) {
  const auto member = [](const std::string& marks) {
    return patched(PodMaker(1).running(kGroupMarks[0]), "metadata: " + marks);
  };
  const auto spans = [&](const std::string& count) {
    const Json pod = member("{annotations: {kueue.x-k8s.io/pod-group-total-count: '" + count + "'}}");
    return preflight_settings(pod, Json::object()).at(kSpansNodesSetting);
  };
  EXPECT_EQ(spans("2"), "1");
  EXPECT_EQ(spans("1"), "0");
  EXPECT_EQ(job_ref_of(member("{labels: {kueue.x-k8s.io/pod-group-pod-index: '3'}}")).index, 3);
  EXPECT_EQ(job_ref_of(member("{labels: {n: '4'}, annotations: {kueue.x-k8s.io/pod-group-pod-index-label: n}}")).index,
            4);
  EXPECT_EQ(job_ref_of(member("{annotations: {kueue.x-k8s.io/pod-group-serving: 'true'}}")).workload,
            kDistributedService);
  EXPECT_NE(job_with(kGroupMarks[6]).key, job_with(kGroupMarks[6], "spec: {workloadRef: {podGroupReplicaKey: b}}").key);
}

TEST(Kinds, AGroupsPodsNeverJoinThoseThatEndedBeforeThem) {
  for_each_pod_seed([](PodMaker& make) {
    const std::string mark = make.maybe() ? make.one_of(kGroupMarks) : "metadata: {labels: {skypilot-cluster-name: g}}";
    Json earlier = patched(make.running(mark, "a"), "spec: {restartPolicy: Never}");
    const auto created_at = [&](int second) {
      Json pod = make.running(mark, "b");
      pod["metadata"]["creationTimestamp"] = stamp_of(second);
      return pod_of(pod);
    };
    EXPECT_FALSE(begins_attempt_after(created_at(make.between(0, 999)), pod_of(earlier), {}));

    const int code = make.between(0, 1);
    earlier["status"]["phase"] = code == 0 ? "Succeeded" : "Failed";
    for (Json& status : earlier["status"]["containerStatuses"])
      status["state"] = {{"terminated", PodMaker::end(code, code == 0 ? "Completed" : "Error", 100)}};
    EXPECT_TRUE(begins_attempt_after(created_at(make.between(100, 999)), pod_of(earlier), {}));
    EXPECT_FALSE(begins_attempt_after(created_at(make.between(0, 99)), pod_of(earlier), {}));
    // The job has recovered with this replacement.
    EXPECT_FALSE(begins_attempt_after(created_at(200), pod_of(earlier), at_second(300)));
  });
}

TEST(Kinds, GroveJoinsAScalingGroupsReplicaAndLeavesOtherServersApart) {
  const std::string gang = "{metadata: {labels: {grove.io/podgang: s-0}}, spec: {restartPolicy: Always}}";
  const auto replica = [&](const std::string& index) {
    return job_with(gang,
                    "metadata: {labels: {grove.io/podcliquescalinggroup: s-0-decode, "
                    "grove.io/podcliquescalinggroup-replica-index: '" +
                        index + "'}}");
  };
  EXPECT_EQ(replica("0").workload, kDistributedService);
  EXPECT_NE(replica("0").key, replica("1").key);
  EXPECT_EQ(job_with(gang).kind, "PodGang");
  EXPECT_EQ(job_with(gang, kGroupMarks[3]).workload, kService);
  EXPECT_EQ(job_with(gang, "spec: {restartPolicy: Never}").workload, kGang);
}

TEST(Kinds, EveryRuntimeOfTrainerIsATrainJobAndKeepsItsKey) {
  const auto step = [](const std::string& role, const std::string& container) {
    return job_with(
        "metadata: {labels: {jobset.sigs.k8s.io/jobset-name: t, jobset.sigs.k8s.io/jobset-uid: u, "
        "jobset.sigs.k8s.io/replicatedjob-name: " +
            role + "}}",
        "spec: {containers: [" + container + "]}");
  };
  for (const JobRef& job : {step("node", "{name: node}"), step("launcher", "{name: node}"),
                            step("model-initializer", "{name: model-initializer}")}) {
    EXPECT_EQ(job.kind + " " + job.key, "TrainJob JobSet/t/u");
  }
  EXPECT_EQ(step("node", "{name: node, env: [{name: PET_NNODES, value: '2'}]}").key, "TrainJob/t/u");
  EXPECT_EQ(step("node", "{name: main}").kind, "JobSet");
}

TEST(Kinds, KeysThatDiagnosesHaveStoredStay) {
  const auto key = [](const std::string& labels, const std::string& owner) {
    return job_with("metadata: {labels: {" + labels +
                    "}, ownerReferences: [{controller: true, name: o, uid: u, kind: " + owner + "}]}")
        .key;
  };
  EXPECT_EQ(key("whichrank.dev/job: a", "Job"), "Group/a/");
  EXPECT_EQ(key("batch.kubernetes.io/job-name: a", "Job"), "Job/a/u");
  EXPECT_EQ(key("volcano.sh/job-name: a", "Job"), "Job/a/u");
  EXPECT_EQ(key("training.kubeflow.org/job-name: a", "PyTorchJob"), "PyTorchJob/a/u");
  EXPECT_EQ(key("training.kubeflow.org/job-name: a", "MXJob"), "MXJob/a/u");
  EXPECT_EQ(key("training.kubeflow.org/job-name: a, training.kubeflow.org/operator-name: mpi", "MPIJob"), "MPIJob/a/");
  EXPECT_EQ(key("leaderworkerset.sigs.k8s.io/name: a, leaderworkerset.sigs.k8s.io/group-index: '2'", "StatefulSet"),
            "LeaderWorkerSet/a/2");
  EXPECT_EQ(key("ray.io/cluster: a, ray.io/serve: 'true'", "RayCluster"), "RayCluster/a/u");
  EXPECT_EQ(key("", "StatefulSet"), "StatefulSet/o/u");
  EXPECT_EQ(key("", "ReplicaSet"), "Pod/p/own");
}

TEST(Kinds, OpenKruisesStatefulSetKeepsItsApiGroup) {
  const JobRef job = job_with(
      "metadata: {ownerReferences: [{controller: true, apiVersion: apps.kruise.io/v1beta1, kind: StatefulSet, name: "
      "a}]}");
  EXPECT_EQ(job.api_version, "apps.kruise.io/v1beta1");
  EXPECT_EQ(job.workload, kService);
}

TEST(Kinds, ARayJobMeansOnlyTheClustersThatKubeRayNamesAfterIt) {
  const JobName name = parse_job_name("rayjob.ray.io/train").value();
  EXPECT_TRUE(name.means("RayCluster", "train-b7x2q"));
  EXPECT_TRUE(name.means("RayCluster", "train-raycluster-b7x2q"));
  for (const char* other : {"train", "train-large", "train-2-b7x2q"}) EXPECT_FALSE(name.means("RayCluster", other));
  EXPECT_FALSE(name.means("Job", "train-b7x2q"));
}

TEST(Ownership, TheMostDeliberateMarkCounts) {
  Json pod = test::yaml("spec: {serviceAccountName: default}");
  EXPECT_EQ(job_ref_of(pod).owner, "");
  for (const auto& [change, owner] : std::vector<std::pair<std::string, std::string>>{
           {"spec: {serviceAccountName: ci}", "serviceaccount/ci"},
           {"metadata: {annotations: {whichrank.dev/created-by: eve}}", "eve"},
           {"metadata: {labels: {user: dan}}", "dan"},
           {"metadata: {labels: {hub.jupyter.org/username: c-40x}, annotations: {hub.jupyter.org/username: c@x}}",
            "c@x"},
           {"metadata: {labels: {whichrank.dev/owner: ann}, annotations: {whichrank.dev/owner: ' '}}", "ann"}}) {
    pod = patched(pod, change);
    EXPECT_EQ(job_ref_of(pod).owner, owner);
  }
  pod["metadata"]["annotations"]["whichrank.dev/owner"] = "\x1b[2J\n" + std::string(500, 'x');
  EXPECT_THAT(job_ref_of(pod).owner, testing::MatchesRegex("[ -~]{50,100}"));
}

TEST(Ownership, ACommonWordNamesAQueueOnlyToItsScheduler) {
  EXPECT_EQ(job_with("metadata: {labels: {kueue.x-k8s.io/local-queue-name: a}}").queue, "a");
  EXPECT_EQ(job_with("metadata: {annotations: {volcano.sh/queue-name: b}}").queue, "b");
  const std::string labels = "metadata: {labels: {queue: c, project: d}}";
  EXPECT_EQ(job_with(labels).queue, "");
  EXPECT_EQ(job_with(labels, "spec: {schedulerName: yunikorn}").queue, "c");
  EXPECT_EQ(job_with(labels, "spec: {schedulerName: runai-scheduler}").queue, "d");
}

}  // namespace
}  // namespace whichrank::jobs
