#include "lib/jobs/job.h"

#include <gmock/gmock.h>

#include "lib/jobs/peers.h"
#include "tests/support/yaml.h"

namespace whichrank::jobs {
namespace {

using test::yaml;

JobRef member(const std::string& labels, const std::string& owner = "", const std::string& env = "") {
  const std::string owners = owner.empty() ? "" : "{controller: true, " + owner + "}";
  return job_ref_of(yaml("{metadata: {name: p, uid: own, labels: {" + labels + "}, ownerReferences: [" + owners +
                         "]}, spec: {containers: [{env: [" + env + "]}]}}"));
}

std::string brief(const JobRef& job) {
  return job.kind + " " + job.name + " uid=" + job.uid + " attempt=" + job.attempt +
         " index=" + (job.index ? std::to_string(*job.index) : "");
}

const std::string kJob = "batch.kubernetes.io/job-name: child, batch.kubernetes.io/job-completion-index: '2', ";
const std::string kJobSet =
    kJob +
    "jobset.sigs.k8s.io/jobset-name: set, jobset.sigs.k8s.io/jobset-uid: s, jobset.sigs.k8s.io/restart-attempt: '1', ";

TEST(JobRef, KnowsEachController) {
  EXPECT_EQ(brief(member(kJob, "kind: Job, uid: j")), "Job child uid=j attempt= index=2");
  EXPECT_EQ(brief(member(kJobSet, "kind: Job, uid: j")), "JobSet set uid=s attempt=1 index=2");
  EXPECT_EQ(brief(member(kJobSet + "jobset.sigs.k8s.io/global-replicas: '2'")), "JobSet set uid=s attempt=1 index=");
  EXPECT_EQ(
      brief(member(kJobSet + "jobset.sigs.k8s.io/replicatedjob-name: node", "", "{name: PET_NNODES, value: '4'}")),
      "TrainJob set uid= attempt=1 index=2");
  EXPECT_EQ(brief(member("training.kubeflow.org/job-name: t, training.kubeflow.org/replica-index: '0'",
                         "kind: PyTorchJob, uid: u", "{name: RANK, value: '1'}")),
            "PyTorchJob t uid=u attempt= index=1");
  EXPECT_EQ(brief(member("volcano.sh/job-name: v, volcano.sh/job-version: '3'", "kind: Job, uid: u")),
            "Job v uid=u attempt=3 index=");
  EXPECT_EQ(brief(member("leaderworkerset.sigs.k8s.io/name: l, leaderworkerset.sigs.k8s.io/worker-index: '3'",
                         "kind: StatefulSet, uid: u")),
            "LeaderWorkerSet l uid= attempt= index=3");
  EXPECT_EQ(brief(member("ray.io/cluster: r", "kind: RayCluster, uid: u")), "RayCluster r uid=u attempt= index=");
  EXPECT_EQ(brief(member("apps.kubernetes.io/pod-index: '5'", "kind: StatefulSet, name: s, uid: u")),
            "StatefulSet s uid=u attempt= index=5");
  EXPECT_EQ(brief(member(kJob + "whichrank.dev/job: mine, whichrank.dev/attempt: b, whichrank.dev/index: '7'")),
            "Group mine uid= attempt=b index=7");
  EXPECT_EQ(brief(member("")), "Pod p uid=own attempt= index=");
}

TEST(JobRef, AnMpiLauncherJoinsItsWorkers) {
  const std::string mpi = "training.kubeflow.org/job-name: m, training.kubeflow.org/operator-name: mpi-operator, ";
  const JobRef launcher =
      member(kJob + mpi + "training.kubeflow.org/job-role: launcher", "kind: Job, apiVersion: batch/v1, uid: j");
  EXPECT_EQ(launcher.key, member(mpi + "training.kubeflow.org/job-role: worker", "kind: MPIJob, uid: m").key);
  EXPECT_EQ(launcher.api_version, "kubeflow.org/v2beta1");
  EXPECT_TRUE(launcher.launches);
}

TEST(JobRef, TheTrainingOperatorsMpiLauncherIsKnownByItsReplicaType) {
  const auto launches = [](const std::string& type) {
    return member(
               "training.kubeflow.org/job-name: m, training.kubeflow.org/operator-name: mpijob-controller, "
               "training.kubeflow.org/job-role: master, training.kubeflow.org/replica-type: " +
                   type,
               "kind: MPIJob, uid: m")
        .launches;
  };
  EXPECT_TRUE(launches("launcher"));
  EXPECT_FALSE(launches("worker"));
}

TEST(JobRef, RerunsAndOtherGroupsAreOtherJobs) {
  EXPECT_NE(member(kJob, "kind: Job, uid: first").key, member(kJob, "kind: Job, uid: second").key);
  const std::string set = "leaderworkerset.sigs.k8s.io/name: l, leaderworkerset.sigs.k8s.io/group-index: ";
  EXPECT_NE(member(set + "'0'").key, member(set + "'1'").key);
}

TEST(Peers, TheHostnameIsTheKubelets) {
  EXPECT_EQ(peer_of(yaml("{metadata: {name: p}, spec: {hostname: fixed}}")).hostname, "fixed");
  EXPECT_EQ(peer_of(yaml("{metadata: {name: p}, spec: {hostNetwork: true, nodeName: n}}")).hostname, "n");
  EXPECT_EQ(peer_of(yaml("{metadata: {name: " + std::string(62, 'a') + "-17}}")).hostname, std::string(62, 'a'));
}

TEST(Peers, ALargeJobGivesOnlyTwinsAndProfiles) {
  std::vector<Peer> pods;
  pods.reserve(2000);
  for (int i = 0; i < 2000; ++i)
    pods.push_back({.uid = std::to_string(10000 + i), .hostname = "h" + std::to_string(i)});
  pods[700].hostname = pods[800].hostname = pods[5].hostname;
  pods[800].finished = true;
  pods[900].profile = {{"driver", "535"}};
  std::vector<const Peer*> all;
  all.reserve(pods.size());
  for (const Peer& pod : pods) all.push_back(&pod);
  std::vector<std::string> uids;
  for (const Peer& peer : relevant_peers(pods[5], all)) uids.push_back(peer.uid);
  EXPECT_THAT(uids, ::testing::ElementsAre("10000", "10700", "10900"));
}

}  // namespace
}  // namespace whichrank::jobs
