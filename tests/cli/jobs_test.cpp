#include <numeric>
#include <random>

#include "cli/cluster/job_rows.h"
#include "lib/base/text.h"
#include "lib/model/timed_map.h"
#include "tests/cli/fake_cluster.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class JobsList : public FakeCluster {
 protected:
  JobsList() { cluster_.write("config", "team"); }

  // A pod of an Indexed Job, with eight GPUs and a sidecar.
  static Json gpu_pod(const std::string& job, int index, const std::string& change = "{}") {
    Json object = with(pod(index), R"(spec: {restartPolicy: Never, initContainers: [{name: whichrank-sidecar}],
                                            containers: [{name: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]})");
    object["metadata"]["uid"] = object["metadata"]["name"] = job + "-" + std::to_string(index);
    object["metadata"]["labels"]["batch.kubernetes.io/job-name"] = job;
    return with(object, change);
  }

  static Json in_state(Json object, const std::string& state, const std::string& reason = "", Seconds age = 10s,
                       int ranks = 8) {
    const WallTime at = wall_now() - age;
    std::vector<int> numbers(ranks);
    std::iota(numbers.begin(), numbers.end(), 0);
    TimedMap map{
        .groups = {{.ranks = RankSet(numbers), .count = ranks}}, .at = at, .expires = at + 3min, .state = state};
    map.last_progress = at;
    map.step_time = 1.5s;
    object["metadata"]["annotations"]["whichrank.dev/ranks"] = dump_json(to_json(map));
    if (!reason.empty()) object["metadata"]["labels"]["whichrank.dev/reason"] = reason;
    return object;
  }

  // "NAME=VALUE ..." of one field, in the list's order.
  std::string column(const std::string& field, const std::string& flags = "") const {
    std::vector<std::string> cells;
    const Json list = json("jobs " + flags);
    for (const Json& job : json_array(list, {"jobs"}))
      cells.push_back(json_string(job, {"name"}) + "=" + json_string(job, {field}, dump_json(job[field])));
    return join(cells, " ");
  }

  std::string calls() const { return run(R"(cat "$FAKE_CLUSTER/calls")").out; }
};

constexpr const char* kTrialOfSweep = "metadata: {labels: {batch.kubernetes.io/job-completion-index: null}}";
constexpr const char* kWaitsForRoom = R"({spec: {nodeName: null}, status: {phase: Pending, containerStatuses: null,
  conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: no room}]}})";

TEST_F(JobsList, HasEveryGpuJobWorstFirst) {
  add("pods", in_state(gpu_pod("fine", 0, "metadata: {labels: {user: ann, kueue.x-k8s.io/queue-name: q}}"), "moving"));
  add("pods", gpu_pod("fine", 1));
  add("pods", in_state(gpu_pod("hung", 0), "stalled", "CollectiveStalled"));
  add("pods", in_state(gpu_pod("asleep", 0), "stalled", "GpusIdle"));
  add("pods", in_state(gpu_pod("nan", 0), "moving", "LossNaN"));
  add("pods", in_state(gpu_pod("silent", 0), "moving", "", 10min));
  add("pods", gpu_pod("unwatched", 0, "spec: {initContainers: null}"));
  add("pods", gpu_pod("queued", 0, kWaitsForRoom));
  add("pods", gpu_pod("over", 0, "status: {phase: Failed}"));
  add("pods", gpu_pod("cpu", 0, "spec: {containers: [{name: a}]}"));
  EXPECT_EQ(column("state"),
            "hung=stalled nan=loss-nan asleep=gpus-idle silent=unknown unwatched=unknown queued=pending fine=moving "
            "over=failed");
  EXPECT_EQ(json("jobs")["schema"], 1);
  const std::string text = run("whichrank jobs").out;
  EXPECT_THAT(text, ContainsRegex("\njob/fine +ann +q +16 +moving +- +[0-9]+ s ago +1.5 s +full\n"));
  EXPECT_THAT(text, ContainsRegex("\njob/silent +- +- +8 +unknown +- +10 min ago +- +full\n"));
  EXPECT_THAT(text, HasSubstr("job/hung in team\n  Next: kubectl whichrank diagnose job/hung -n team\n"));
  EXPECT_THAT(text, HasSubstr("job/unwatched in team\n  Pod unwatched-0: It is not watched"));
  EXPECT_THAT(text, HasSubstr("job/queued in team\n  no room\n"));
  EXPECT_THAT(text, Not(HasSubstr("job/fine in")));
  EXPECT_THAT(column("unseen"), HasSubstr("unwatched=[\"Pod unwatched-0: It is not watched"));
}

TEST_F(JobsList, ShowsIndependentPodsAsOneRowWithTheWorstOfThem) {
  const std::string replica = R"(metadata: {labels: {batch.kubernetes.io/job-name: null, pod-template-hash: 5f7},
                                            ownerReferences: [{controller: true, kind: ReplicaSet, name: chat-5f7}]})";
  add("pods", in_state(gpu_pod("chat", 0, replica), "idle"));
  add("pods", in_state(gpu_pod("chat", 1, replica), "stalled", "CollectiveStalled"));
  add("pods", in_state(gpu_pod("half", 0, kTrialOfSweep), "moving"));
  add("pods", gpu_pod("half", 1, kTrialOfSweep));
  add("pods", in_state(gpu_pod("revealed", 0, kTrialOfSweep), "moving", "", 10s, 16));
  add("pods", gpu_pod("revealed", 1, kTrialOfSweep));
  add("pods", in_state(gpu_pod("sweep", 0, kTrialOfSweep), "moving"));
  add("pods", with(gpu_pod("sweep", 1, kTrialOfSweep), kWaitsForRoom));
  EXPECT_EQ(column("state"), "chat=stalled half=unknown revealed=moving sweep=moving");
  EXPECT_THAT(column("target"), testing::StartsWith("chat=pod/chat-1 half=pod/half-1 revealed=job/revealed"));
}

TEST_F(JobsList, DoesNotLetAnEarlierGroupsSuccessHideAFailure) {
  const std::string group =
      "metadata: {labels: {batch.kubernetes.io/job-name: null, batch.kubernetes.io/job-completion-index: null, "
      "kueue.x-k8s.io/pod-group-name: g}, ownerReferences: null}";
  add("pods", with(gpu_pod("a", 0, group), "status: {phase: Succeeded}"));
  EXPECT_EQ(column("state"), "g=ended");
  add("pods",
      with(gpu_pod("b", 0, group), "{metadata: {labels: {whichrank.dev/reason: Crashed}}, status: {phase: Failed}}"));
  EXPECT_EQ(column("state"), "g=failed");
}

TEST_F(JobsList, ShowsTheReasonThatASuccessDoesNotWithdraw) {
  const std::string succeeded = "status: {phase: Succeeded}";
  add("pods", in_state(gpu_pod("nan", 0, succeeded), "ended", "LossNaN"));
  add("pods", gpu_pod("nan", 1, succeeded));
  add("pods", in_state(gpu_pod("retried", 0, "status: {phase: Failed}"), "failed", "LossNaN"));
  add("pods", with(gpu_pod("retried", 0, succeeded), "metadata: {name: retried-0b, uid: retried-0b}"));
  EXPECT_EQ(column("state"), "nan=ended retried=ended");
  EXPECT_EQ(column("reason"), "nan=LossNaN retried=null");
}

TEST_F(JobsList, DoesNotBlameTheInstallationForAQuietPodThatIsHeard) {
  add("pods",
      gpu_pod("chat", 0, "{metadata: {labels: {whichrank.dev/watched-by: agent}}, spec: {initContainers: null}}"));
  const std::string text = run("whichrank jobs").out;
  EXPECT_THAT(text, HasSubstr("It is watched, and has shown neither"));
  EXPECT_THAT(text, Not(HasSubstr("doctor")));
  add("pods", gpu_pod("unheard", 0));
  EXPECT_THAT(run("whichrank jobs").out, HasSubstr("doctor"));
}

// Take any map away, or let it expire: no job may come to look well.
TEST_F(JobsList, SaysMovingOnlyIfEveryRunningUnitFreshlyDoes) {
  for (unsigned seed = 1; seed <= 300 && !HasFailure(); ++seed) {
    std::mt19937 random(seed);
    std::map<std::string, cli::GpuPod> pods;
    bool all_move = true;
    for (int index = 0, count = 1 + static_cast<int>(random() % 3); index < count; ++index) {
      const std::string state = std::array{"moving", "moving", "moving", "paused", "stalled", "great"}.at(random() % 6);
      const bool has_map = random() % 5 != 0;
      const bool is_fresh = random() % 5 != 0;
      Json object = gpu_pod("sweep", index, kTrialOfSweep);
      if (has_map) object = in_state(object, state, "", is_fresh ? 10s : 10min);
      all_move &= has_map && is_fresh && state == "moving";
      pods.emplace(std::to_string(index), cli::GpuPod{jobs::pod_of(object), object});
    }
    const std::vector<cli::JobRow> rows = cli::job_rows(pods, {}, wall_now());
    ASSERT_EQ(rows.size(), 1);
    EXPECT_EQ(rows[0].health.state == "moving", all_move) << "seed " << seed;
    EXPECT_EQ(rows[0].health.state == "unknown", !rows[0].health.missing.empty()) << "seed " << seed;
  }
}

TEST_F(JobsList, CountsTheGpusOfClaimsWhereItMayReadThem) {
  const std::string claims = "resourceclaims.resource.k8s.io";
  for (const auto& [job, device_class] :
       {std::pair<std::string, std::string>{"dra", "gpu.nvidia.com"}, {"net", "dra.net"}}) {
    add("pods", gpu_pod(job, 0,
                        "spec: {resourceClaims: [{name: c, resourceClaimName: " + job +
                            "}], containers: [{name: trainer, resources: {claims: [{name: c}]}}]}"));
    add(claims, with({}, "{metadata: {namespace: team, name: " + job + ", uid: " + job +
                             "}, spec: {devices: {requests: [{exactly: {count: 4, deviceClassName: " + device_class +
                             "}}]}}}"));
  }
  EXPECT_EQ(column("gpus"), "dra=4.0");
  refuse(claims);
  EXPECT_THAT(run("whichrank jobs").out, ContainsRegex("job/dra +- +- +1\\? .*ResourceClaims were not read"));
}

TEST_F(JobsList, ShowsATenantWhatItMaySeeAndSaysSo) {
  for (const std::string name : {"team", "shared", "other"})
    add("pods", gpu_pod(name, 0, "metadata: {namespace: " + name + "}"));
  EXPECT_EQ(column("namespace"), "team=team");
  EXPECT_EQ(column("namespace", "-A"), "other=other shared=shared team=team");
  EXPECT_EQ(json("jobs -A")["all_namespaces"], true);

  refuse("pods.everywhere");
  refuse("pods.other");
  EXPECT_THAT(run("whichrank jobs -A").out, HasSubstr("so these are the jobs of team. Name another namespace"));
  for (const std::string name : {"team", "shared", "other"})
    add("namespaces", with({}, "metadata: {name: " + name + "}"));
  EXPECT_EQ(column("namespace", "-A"), "shared=shared team=team");
  EXPECT_EQ(json("jobs -A")["all_namespaces"], false);
  expect_refusal("jobs -n other", "Forbidden");
  expect_refusal("jobs -n 'a/../b'", "no namespace can be called");
  refuse("pods.shared", "Unable to connect to the server");
  expect_refusal("jobs -A", "Unable to connect");
}

TEST_F(JobsList, WatchesWithoutListingAgainAndOutlastsAnError) {
  add("pods", gpu_pod("old", 0));
  add("watch", {{"type", "DELETED"}, {"object", gpu_pod("old", 0)}});
  add("watch", {{"type", "ADDED"}, {"object", gpu_pod("new", 0, "metadata: {resourceVersion: '9'}")}});
  // The second watch fails. It begins once the second list is printed.
  const Outcome outcome = run(R"(whichrank jobs --watch -o json | {
      read -r first; until [[ ! -s $FAKE_CLUSTER/watch ]]; do sleep 0.1; done
      echo 'Unable to connect' >"$FAKE_CLUSTER/watch.error"; read -r second; read -r third
      jq -r '.jobs[0].name + " " + (.notes | join(""))' <<<"$first$second$third"; })");
  EXPECT_THAT(outcome.out, ContainsRegex("^old \nnew \nnew The pods are as they were at .*Unable to connect\n$"));
  EXPECT_THAT(calls(),
              ContainsRegex("pods\\?resourceVersion=0]\n[^\n]*resourceVersion=7]\n[^\n]*resourceVersion=9]\n$"));
}

}  // namespace
}  // namespace whichrank::test
