#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"
#include "tests/cli/fleet.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Doctor : public Fleet {
 protected:
  // A GPU pod whose preflight ended `age` ago.
  static Json checked_pod(int node, int exit_code, Seconds age = 1min) {
    const std::string time = format_time(wall_now() - age);
    Json object = with(pod(node), R"({metadata: {labels: {whichrank.dev/injected: 'true'}},
      spec: {containers: [{name: trainer, resources: {limits: {nvidia.com/gpu: 8}}}]}})");
    object["metadata"]["creationTimestamp"] = time;
    const Json end = {{"exitCode", exit_code}, {"finishedAt", time}, {"message", "driver failed: Its words."}};
    object["status"]["initContainerStatuses"].push_back(
        {{"name", "whichrank-preflight"}, {"state", {{"terminated", end}}}});
    return object;
  }

  static Json injected_pod() {
    return with({}, "{metadata: {namespace: team}, spec: {initContainers: [{name: whichrank-sidecar, image: i}]}}");
  }

  const std::map<std::string, std::vector<Json>> healthy_{
      {"version", {with({}, "serverVersion: {gitVersion: v1.34.1}")}},
      {kDiagnoses, {}},
      {"nodes", {node("gpu-0")}},
      {"daemonsets", {}},
      {"pods", {part("operator"), part("agent")}},
      {"leases", {lease()}},
      {"mutatingwebhookconfigurations",
       {with(part("operator"), "webhooks: [{name: w, clientConfig: {caBundle: QQ==}}]")}},
      {"namespaces", {with({}, "metadata: {name: team, labels: {whichrank.dev/inject: enabled}}")}},
      {"run", {injected_pod()}},
      {"canary",
       {with(injected_pod(), "{metadata: {annotations: {whichrank.dev/preflight: Go.}}, status: {phase: Succeeded}}")}},
      {"delete", {}}};

  Doctor() { restore(); }

  void restore() const {
    for (const auto& [file, objects] : healthy_) {
      cluster_.write(file, "");
      for (const Json& object : objects) add(file, object);
    }
  }

  // "fail webhook": what does not pass once the first object of `file` is changed.
  std::string error(const std::string& file, const std::string& change) const {
    restore();
    std::vector<Json> objects = healthy_.at(file);
    objects.front() = with(objects.front(), change);
    cluster_.write(file, "");
    for (const Json& object : objects) add(file, object);
    return error();
  }

  std::string error() const {
    const Outcome outcome = run("whichrank doctor -o json --canary-seconds 1");
    const Json report = *parse_json(outcome.out);
    std::vector<std::string> found;
    for (const Json& check : report["checks"]) {
      if (check["status"] == "pass" || check["status"] == "skip") continue;
      found.push_back(json_string(check, {"status"}) + " " + json_string(check, {"id"}));
      EXPECT_NE(check["next"], "") << found.back();
    }
    const auto has = [&](const char* status) { return join(found, "").find(status) != std::string::npos; };
    const int unless_broken = has("unknown") ? 2 : 0;
    EXPECT_EQ(outcome.status, has("fail") ? 1 : unless_broken);
    return join(found, ", ");
  }
};

TEST_F(Doctor, PassesAWorkingInstallationAndDeletesItsCanary) {
  EXPECT_THAT(run("whichrank doctor").out, ContainsRegex("pass +canary .*The installation works."));
  EXPECT_THAT(run(R"(cat "$FAKE_CLUSTER/calls")").out,
              ContainsRegex(R"(\[run\]\[whichrank-doctor-.*\[delete\]\[pod\]\[whichrank-doctor-.*namespace=team)"));
  EXPECT_EQ(error(), "");
}

TEST_F(Doctor, CreatesNothingWhenToldToStartNoCanary) {
  EXPECT_THAT(run("whichrank doctor --canary-seconds 0").out, ContainsRegex("skip +canary .*Skipped: canary"));
  EXPECT_EQ(run(R"(grep '^.run' "$FAKE_CLUSTER/calls" | grep -vc dry-run=server)").out, "0\n");
}

TEST_F(Doctor, JudgesTheCanaryAsATenantWould) {
  const auto reporting = [&](const std::string& text) {
    return error("canary", "metadata: {annotations: {whichrank.dev/preflight: \"" + text + "\"}}");
  };
  EXPECT_EQ(error("canary", "status: {initContainerStatuses: [{state: {waiting: {reason: ErrImagePull}}}]}"),
            "fail canary");
  EXPECT_EQ(error("canary", "status: {initContainerStatuses: [{state: {terminated: {exitCode: 137}}}]}"),
            "fail canary");
  EXPECT_EQ(error("canary", "spec: {initContainers: null}"), "fail canary");
  EXPECT_EQ(reporting(jobs::kNoReportYet), "fail canary");
  EXPECT_EQ(reporting("Go. The preflight's own set-up\\nis wrong"), "fail canary");
  EXPECT_EQ(error("canary", "status: {phase: Pending}"), "unknown canary");
  refuse("canary");
  EXPECT_EQ(error(), "unknown canary");
}

TEST_F(Doctor, SaysWhatWasLeftOutAndWhy) {
  const std::string marks =
      "metadata: {labels: {whichrank.dev/left-out: x}, annotations: {whichrank.dev/note: No room}}";
  EXPECT_EQ(error("pods", marks), "warn left-out");
  EXPECT_THAT(run("whichrank doctor").out, HasSubstr("No room"));
  EXPECT_EQ(error("run", "{" + marks + ", spec: null}"), "fail injection");
  EXPECT_THAT(run("whichrank doctor").out, HasSubstr("No room"));
}

TEST_F(Doctor, FindsAPolicyThatRefusesOnlyInjectedPodsOfOneClass) {
  refuse("policy", "denied request: every container must request memory");
  cluster_.write("policy", "inject=enabled\n500m\n");
  EXPECT_EQ(error(), "fail admission");
  EXPECT_THAT(run("whichrank doctor").out, ContainsRegex("a Burstable pod in namespace team: .*must request memory"));
  cluster_.write("policy", "500m\n");
  EXPECT_EQ(error(), "") << "that pod is refused without injection too";
  cluster_.write("policy", "dry-run\n");
  EXPECT_EQ(error(), "unknown injection, unknown admission");
}

TEST_F(Doctor, TriesCopiesOfTheNamespacesOwnPodsWithoutTheirSecrets) {
  add("jobs",
      with({}, R"({metadata: {name: llm}, spec: {template: {metadata: {labels: {team: vision}}, spec: {containers: [
    {name: c, image: own-image, env: [{name: KEY, value: hunter2}], resources: {limits: {nvidia.com/gpu: 3}}}]}}}})"));
  refuse("policy", "denied request: too many GPUs");
  cluster_.write("policy", "inject=enabled\nvision\ngpu\":3\n");
  EXPECT_EQ(error(), "fail admission");
  EXPECT_THAT(run("whichrank doctor").out, HasSubstr("a copy of job llm"));
  EXPECT_EQ(run(R"(grep -c hunter2 "$FAKE_CLUSTER/calls")").out, "0\n");
}

TEST_F(Doctor, NamesTheDaemonSetsThatTheTaintWouldKeepOffGpuNodes) {
  const auto add_daemon_set = [&](const std::string& name, const std::string& spec) {
    add("daemonsets",
        with({}, "{metadata: {namespace: n, name: " + name + "}, spec: {template: {spec: " + spec + "}}}"));
  };
  add_daemon_set("tolerant", "{tolerations: [{operator: Exists}]}");
  add_daemon_set("told", "{tolerations: [{key: whichrank.dev/node-fault, operator: Exists}]}");
  add_daemon_set("elsewhere", "{nodeSelector: {pool: cpu}}");
  add_daemon_set("averse",
                 "{affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: "
                 "[{matchExpressions: [{key: pool, operator: Exists}]}]}}}}");
  add_daemon_set("plugin", "{tolerations: [{key: nvidia.com/gpu, operator: Exists}]}");
  add_daemon_set("driver", "{tolerations: [{effect: NoExecute, operator: Exists}]}");
  EXPECT_EQ(error(), "") << "tainting is off";
  add("pods",
      with(part("operator"), R"(metadata: {annotations: {whichrank.dev/settings: '{"nodes":{"taint":true}}'}})"));
  EXPECT_EQ(error(), "warn tolerations");
  EXPECT_THAT(run("whichrank doctor").out, HasSubstr("GPU node: n/plugin, n/driver.\n"));
  cluster_.write("nodes", "");
  add("nodes", with(node("gpu-0"), "metadata: {labels: {nvidia.com/gpu.deploy.driver: 'true'}}"));
  EXPECT_EQ(error(), "") << "such a node is cordoned instead";
}

TEST_F(Doctor, QuotesAReplicaThatRefusedItsSettings) {
  add("pods", with(part("operator"), R"(status: {conditions: [], containerStatuses: [{name: operator,
    state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {exitCode: 2, message: expected_gpu}}}]})"));
  EXPECT_EQ(error(), "fail operator");
  EXPECT_THAT(run("whichrank doctor").out, HasSubstr("expected_gpu"));
}

TEST_F(Doctor, FindsEachFaultAlone) {
  EXPECT_EQ(error("version", "serverVersion: {gitVersion: v1.28.3-eks}"), "fail kubernetes");
  EXPECT_EQ(error("pods", "status: {conditions: []}"), "fail operator");
  EXPECT_EQ(error("leases", "spec: {holderIdentity: 'https://10.0.0.10:8443'}"), "fail leader");
  EXPECT_EQ(error("leases", "spec: {renewTime: '2020-01-01T00:00:00.000000Z'}"), "fail leader");
  EXPECT_EQ(error("mutatingwebhookconfigurations", "webhooks: [{name: w}]"), "fail webhook");
  EXPECT_EQ(error("run", "spec: {initContainers: null}"), "fail injection");
  EXPECT_EQ(error("nodes", "metadata: {name: gpu-9}"), "fail agents");
  EXPECT_EQ(error("namespaces", "metadata: {labels: null}"), "warn namespaces");
  EXPECT_EQ(error("pods", "{metadata: {labels: {whichrank.dev/unreported: 'true'}}, status: {phase: Running}}"),
            "warn unreported");
  EXPECT_EQ(error("pods", "{metadata: {labels: {whichrank.dev/unwatched: 'true'}}, status: {phase: Running}}"),
            "warn unwatched");
  EXPECT_EQ(error("pods", "spec: {containers: [{name: operator, image: older}]}"), "warn versions");
  restore();
  refuse(kDiagnoses, "error: the server doesn't have a resource type \"diagnoses\"");
  EXPECT_EQ(error(), "fail crd");
}

TEST_F(Doctor, FailsWhileGpuPodsAreBlockedOnEveryNode) {
  add("nodes", node("gpu-1"));
  add("pods", part("agent", "gpu-1"));
  add("pods", checked_pod(1, 91, 2h));
  EXPECT_EQ(error(), "") << "that was long ago";
  add("pods", checked_pod(0, 91, 10min));
  EXPECT_EQ(error(), "warn blocked");
  add("pods", checked_pod(1, 92, 10min));
  EXPECT_EQ(error(), "fail blocked");
  add("pods", checked_pod(1, 0));
  EXPECT_EQ(error(), "");
  EXPECT_EQ(error("nodes",
                  "status: {conditions: [{type: Ready, status: 'True'}, "
                  "{type: whichrank.dev/NodeFault, status: 'True', reason: ReportedByPod}]}"),
            "fail blocked")
      << "the blocked pod has been deleted";
}

TEST_F(Doctor, ReadsDemotionsAndSilenceFromTheNodes) {
  const auto error_with = [&](const jobs::NodeHealth& health) {
    cluster_.write("nodes", dump_json(node("gpu-0", health)));
    return error();
  };
  jobs::NodeHealth health = good_health();
  health.faults["driver"] = {.by_agent = true};
  EXPECT_EQ(error_with(health), "");
  health.faults["driver"].demoted = true;
  EXPECT_EQ(error_with(health), "fail demoted");
  health = good_health();
  health.claims[{"acs", "team"}].demoted = true;
  EXPECT_EQ(error_with(health), "fail demoted");
  health = good_health();
  health.silent_since = wall_now();
  EXPECT_EQ(error_with(health), "fail agents");
  EXPECT_EQ(error_with({}), "unknown agents");
}

TEST_F(Doctor, DoesNotVouchForANodeThatTheLeaderListsAsOutdated) {
  cluster_.write("leases", dump_json(lease_with_outdated("gpu-00").front()));
  EXPECT_EQ(error(), "");
  cluster_.write("leases", dump_json(lease_with_outdated("gpu-0").front()));
  EXPECT_EQ(error(), "unknown agents");
}

TEST_F(Doctor, DoesNotKnowWhetherNodesAreTaintedWithoutAPodOfTheOperator) {
  cluster_.write("pods", dump_json(part("agent")));
  EXPECT_THAT(error(), HasSubstr("unknown tolerations"));
}

TEST_F(Doctor, PassesNothingThatItMayNotSee) {
  for (const char* file : {"nodes", "pods.everywhere", "leases", "mutatingwebhookconfigurations", "namespaces"})
    refuse(file);
  EXPECT_EQ(error(),
            "unknown operator, unknown leader, unknown webhook, unknown agents, unknown blocked, unknown demoted, "
            "unknown tolerations, unknown "
            "namespaces, unknown versions");
  EXPECT_THAT(run("whichrank doctor").out, Not(HasSubstr("works")));
  refuse("version", "The connection was refused");
  expect_refusal("doctor", "The connection was refused");
}

}  // namespace
}  // namespace whichrank::test
