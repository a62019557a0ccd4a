#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/jobs/verdict_summary.h"
#include "tests/cli/fake_cluster.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Fleet : public FakeCluster {
 protected:
  static Json node(const std::string& name) {
    return with({}, "{metadata: {name: " + name +
                        "}, status: {capacity: {nvidia.com/gpu: '8'}, conditions: [{type: Ready, status: 'True'}]}}");
  }
};

TEST_F(Fleet, ReportCountsGpuHoursFromTheLastProgressToTheRecovery) {
  const Json stall =
      with(diagnosis(), R"(status: {gpus: 16, began: '2026-01-01T10:00:00Z', published: '2026-01-01T10:05:00Z',
    recovered: '2026-01-01T10:30:00Z', culprits: [{node: gpu-7}]})");
  add(kDiagnoses, stall);
  add(kDiagnoses, with(stall, "status: {gpus: 12, recovered: null, culprits: []}"));
  const Json report = json("report");
  EXPECT_EQ(report["gpu_hours_lost"], 9);
  EXPECT_EQ(report["by"]["node"][0], with({}, "{name: gpu-7, gpu_hours_lost: 8, incidents: 1}"));
  EXPECT_EQ(report["median_seconds"]["fault_to_verdict"], 300);
  EXPECT_THAT(run("whichrank report").out, StartsWith("9.0 GPU-hours were lost in 2 incidents."));
}

class Nodes : public Fleet {
 protected:
  Nodes() {
    for (const char* name : {"gpu-0", "gpu-1", "gpu-2"}) add("nodes", node(name));
    add("nodes", with(node("cpu-0"), "status: {capacity: null}"));
    add("nodes", with(node("gpu-3"), R"({spec: {taints: [{key: whichrank.dev/node-fault}]}, status: {conditions:
      [{type: Ready, status: 'True'}, {type: whichrank.dev/NodeFault, status: 'True', message: "\e[2JA port is down."}]}})"));
    for (const char* job : {"a", "b"}) {
      const Json failure = with(diagnosis(), std::string("spec: {job: {name: ") + job + "}}");
      add(kDiagnoses, failure);
      add(kDiagnoses, with(failure, "status: {owner: code, culprits: [{node: gpu-0}]}"));
      add(kDiagnoses, with(failure, "status: {withdrawn: true, culprits: [{node: gpu-0}]}"));
      add(kDiagnoses, with(diagnosis(), "status: {culprits: [{node: gpu-1}, {node: gpu-1}]}"));
    }
  }
};

TEST_F(Nodes, PutsFaultsAndRepeatOffendersFirst) {
  const Outcome outcome = run("whichrank nodes");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, StartsWith("4 nodes: 1 unhealthy, 1 repeat offender.\n"));
  EXPECT_THAT(outcome.out, ContainsRegex("gpu-3 +faulty,tainted +8 .*gpu-2 +healthy +8 +2 +2 +CollectiveTimeout .*"
                                         "gpu-1 +healthy +8 +2 +1 .*gpu-0 +healthy +8 +0 +0 "));
  EXPECT_THAT(outcome.out, HasSubstr("gpu-3 is faulty. A port is down.\nNext: kubectl describe node gpu-3"));
  const Json offender = json("nodes")["nodes"][1];
  EXPECT_EQ(offender["repeat_offender"], true);
  EXPECT_EQ(offender["next"], "kubectl -n team describe diagnosis llm-1a2b");
}

TEST_F(Nodes, ShowsATenantWhatItMaySee) {
  refuse("nodes");
  refuse(std::string(kDiagnoses) + ".everywhere");
  EXPECT_THAT(run("whichrank nodes").out,
              ContainsRegex("You may not list nodes.*one namespace only.*gpu-2 +unknown +. +2"));
  EXPECT_EQ(json("nodes")["nodes"][0]["tainted"], Json());
  refuse(kDiagnoses);
  expect_refusal("nodes", "you may not list nodes");
}

class Doctor : public Fleet {
 protected:
  static Json part(const std::string& component) {
    return with(with(node(component), "spec: {containers: [{image: i, name: " + component + "}]}"),
                "{metadata: {namespace: ours, labels: {app.kubernetes.io/name: whichrank, "
                "app.kubernetes.io/version: " WHICHRANK_VERSION ", app.kubernetes.io/component: " +
                    component + "}}, spec: {nodeName: gpu-0}, status: {podIP: 10.0.0.1}}");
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
      {"leases",
       {with(part("operator"),
             "spec: {holderIdentity: 'https://10.0.0.1:8443', renewTime: '" + format_time(wall_now(), true) + "'}")}},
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
    EXPECT_EQ(outcome.status, join(found, "").find("fail") == std::string::npos ? 0 : 1);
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
  EXPECT_THAT(run("whichrank doctor --canary-seconds 0").out, ContainsRegex("skip +canary "));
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

TEST_F(Doctor, PassesNothingThatItMayNotSee) {
  for (const char* file : {"nodes", "pods.everywhere", "leases", "mutatingwebhookconfigurations", "namespaces"})
    refuse(file);
  EXPECT_EQ(error(),
            "unknown operator, unknown leader, unknown webhook, unknown agents, unknown tolerations, unknown "
            "namespaces, unknown versions");
  EXPECT_THAT(run("whichrank doctor").out, Not(HasSubstr("works")));
  refuse("version", "The connection was refused");
  expect_refusal("doctor", "The connection was refused");
}

}  // namespace
}  // namespace whichrank::test
