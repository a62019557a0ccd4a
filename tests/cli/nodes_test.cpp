#include <fmt/core.h>

#include <bit>
#include <random>

#include "cli/cluster/check_result.h"
#include "cli/cluster/node_failures.h"
#include "cli/cluster/node_status.h"
#include "tests/cli/fleet.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class Nodes : public Fleet {
 protected:
  Nodes() { add("leases", lease()); }

  void add_node(const Json& object) const {
    add("nodes", object);
    add("pods", part("agent", json_string(object, {"metadata", "name"})));
  }

  static Json node_that_ran(const std::string& name, int jobs) {
    jobs::NodeHealth health = good_health();
    health.jobs_run = {{{std::chrono::floor<std::chrono::days>(wall_now()), jobs}}, wall_now()};
    return node(name, health);
  }

  static Json fault_of(const std::string& node, const std::string& job) {
    return with(diagnosis(), fmt::format("{{spec: {{job: {{name: {}}}}}, status: {{reason: GpuFault, owner: node, "
                                         "certainty: proven, culprits: [{{node: {}}}, {{node: {}}}]}}}}",
                                         job, node, node));
  }

  void add_troubled_fleet() const {
    add_node(node_that_ran("gpu-0", 10));
    add_node(node_that_ran("gpu-1", 400));
    add_node(node_that_ran("gpu-2", 10));
    add("nodes", with(node("cpu-0", {}), "status: {capacity: null, allocatable: null}"));
    add_node(with(node("gpu-3"), R"({spec: {taints: [{key: whichrank.dev/node-fault}]}, status: {conditions:
      [{type: Ready, status: 'True'}, {type: whichrank.dev/NodeFault, status: 'True', message: "\e[2JA port is down."}]}})"));
    for (const char* job : {"a", "b"}) {
      for (const char* name : {"gpu-1", "gpu-2"}) add(kDiagnoses, fault_of(name, job));
      add(kDiagnoses, with(fault_of("gpu-0", job), "status: {owner: unknown, certainty: likely}"));
    }
  }
};

TEST_F(Nodes, PutsFaultsAndRepeatOffendersFirst) {
  add_troubled_fleet();
  const Outcome outcome = run("whichrank nodes");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_THAT(outcome.out, StartsWith("4 nodes: 1 unhealthy, 1 repeat offender.\n"));
  EXPECT_THAT(outcome.out, ContainsRegex("gpu-3 +faulty,tainted +8 .*gpu-2 +healthy +8 +2 +2 +20% of 10 +GpuFault .*"
                                         "gpu-1 +healthy +8 +2 +2 +0.5% of 400 .*gpu-0 +healthy +8 +0 +0 "));
  EXPECT_THAT(outcome.out, HasSubstr("gpu-3 is faulty. A port is down.\nNext: kubectl describe node gpu-3"));
  const Json offender = json("nodes")["nodes"][1];
  EXPECT_EQ(offender["repeat_offender"], true);
  EXPECT_EQ(offender["failure_rate"], 0.2);
  EXPECT_EQ(offender["next"], "kubectl -n team describe diagnosis llm-1a2b");
}

TEST_F(Nodes, ShowsATenantWhatItMaySee) {
  add_troubled_fleet();
  refuse("nodes");
  refuse(std::string(kDiagnoses) + ".everywhere");
  EXPECT_THAT(run("whichrank nodes").out,
              ContainsRegex("0 repeat offenders.*You may not list nodes.*one namespace only.*gpu-2 +unknown +. +2"));
  EXPECT_EQ(json("nodes")["nodes"][0]["tainted"], Json());
  refuse(kDiagnoses);
  expect_refusal("nodes", "you may not list nodes");
}

TEST_F(Nodes, SaysWhatIsMissingAndSinceWhen) {
  jobs::NodeHealth silent = good_health();
  silent.silent_since = wall_now() - 3h;
  add_node(node("heard"));
  add_node(node("unheard", silent));
  add("nodes", node("bare"));
  add_node(with(node("short"), "status: {allocatable: {nvidia.com/gpu: '7'}}"));
  const std::string text = run("whichrank nodes").out;
  EXPECT_THAT(text, StartsWith("4 nodes: 1 unhealthy, 0 repeat offenders, 2 unknown.\n"));
  EXPECT_THAT(text, ContainsRegex("short +suspect +7/8 .*heard +healthy .*Only 7 of its 8 GPUs"));
  EXPECT_THAT(text, HasSubstr("bare is unknown. No agent is ready there.\nNext: "));
  EXPECT_THAT(text, ContainsRegex("unheard is unknown. [^\n]*does not hear it. Last heard 3 h ago."));

  cluster_.write("leases", dump_json(lease(wall_now() - 10min)));
  EXPECT_THAT(run("whichrank nodes").out, ContainsRegex("3 unknown.*No replica .* leads.* Last heard 10 min ago"));
  cluster_.write("leases", "");
  EXPECT_THAT(run("whichrank nodes").out, ContainsRegex("3 unknown.*The chart is not installed"));
}

TEST_F(Nodes, ReportCountsGpuHoursAndChargesANodeOnlyWithItsOwnFaults) {
  add_node(node_that_ran("gpu-7", 4));
  const Json stall = with(fault_of("gpu-7", "llm"), R"(status: {gpus: 16, began: '2026-01-01T10:00:00Z',
    published: '2026-01-01T10:05:00Z', recovered: '2026-01-01T10:30:00Z'})");
  add(kDiagnoses, stall);
  add(kDiagnoses, with(stall, "status: {gpus: 12, recovered: null, owner: code}"));
  const Json report = json("report");
  EXPECT_EQ(report["gpu_hours_lost"], 9);
  EXPECT_EQ(report["by"]["node"][0],
            with({}, "{name: gpu-7, gpu_hours_lost: 8, incidents: 1, jobs_run: 4, failure_rate: 0.25}"));
  EXPECT_EQ(report["median_seconds"]["fault_to_verdict"], 300);
  EXPECT_THAT(run("whichrank report").out,
              ContainsRegex("^9.0 GPU-hours were lost in 2 incidents.*gpu-7 .jobs failed: 25% of 4"));
}

TEST_F(Nodes, ReportAddsWhatIsStoredByJobOwnerAndLeavesOutPauses) {
  const auto incident = [](const std::string& owner, const std::string& fields) {
    return with(diagnosis(), fmt::format(R"({{spec: {{job: {{owner: {}}}, expires: '2026-01-08T12:00:00Z'}},
      status: {{gpus: 8, began: '2026-01-01T10:00:00Z', published: '2026-01-01T10:05:00Z',
                incident: {{counted_until: '2026-01-01T12:00:00Z', {}}}}}}})",
                                         owner, fields));
  };
  add(kDiagnoses, incident("ada", "state: over, gpu_seconds: 7200, count: 3"));
  add(kDiagnoses, incident("ada", "state: open, gpu_seconds: 3600, gpus_held: 8"));
  add(kDiagnoses, incident(R"("\e[2Jbob")", "state: over, gpu_seconds: 1800, lower_bound: true"));
  add(kDiagnoses, incident("eve", "state: paused, gpu_seconds: 900, gpus_held: 8"));
  const Json report = json("report");
  EXPECT_EQ(report["gpu_hours_lost"], 3.5);
  EXPECT_EQ(report["occurrences"], 5);
  EXPECT_EQ(report["by"]["job_owner"][0], with({}, "{name: ada, gpu_hours_lost: 3, incidents: 2}"));
  const std::string text = run("whichrank report").out;
  EXPECT_THAT(text, ContainsRegex("^3.5 GPU-hours were lost in 3 incidents.\nStill open: 1, holding 8 GPUs.\n"
                                  ".*168 hours after its end.*by job owner.*1 long pause.*not lately counted 1 .*"
                                  "end of 1 incident was not seen"));
  EXPECT_THAT(text, Not(HasSubstr("\x1b")));
}

TEST_F(Nodes, OnlyAProvenFaultOfTheNodeCountsAgainstIt) {
  const Json fault = fault_of("gpu-0", "llm");
  const auto counts = [&](const std::string& status) {
    return !cli::nodes_at_fault(with(fault, "status: {" + status + "}")).empty();
  };
  for (const std::string owner : {"node", "fabric", "code", "config", "unknown", "null"}) {
    for (const std::string certainty : {"proven", "likely", "unknown", "null"}) {
      EXPECT_EQ(counts(fmt::format("owner: {}, certainty: {}", owner, certainty)),
                owner == "node" && certainty == "proven");
    }
  }
  EXPECT_TRUE(counts("withdrawn: true, recovered: '2026-01-01T10:30:00Z'")) << "a failure that the job survived";
  EXPECT_FALSE(counts("withdrawn: true, recovered: '2026-01-01T10:30:00Z', live: true")) << "a stall that ended";
}

// All that `nodes` reads of one node.
struct NodeSources {
  Json node;
  jobs::NodeHealth health;
  Result<Json> leases;
  Result<Json> pods;
  WallTime now;

  cli::NodeStatus status() const {
    Json object = node;
    object["metadata"]["annotations"][jobs::kHealthAnnotation] = dump_json(to_json(health));
    return cli::node_status_of(object, cli::watchers_of(leases, pods, now));
  }
};

TEST_F(Nodes, NoNodeIsHealthyWithAFaultOrOnceAnyEvidenceIsGoneOrOld) {
  using Change = void (*)(NodeSources&);
  const std::vector<Change> faults = {
      [](NodeSources& s) { s.health.faults["driver"] = {.message = "No driver.", .by_agent = true}; },
      [](NodeSources& s) { s.health.claims[{"acs", "team"}] = {}; },
      [](NodeSources& s) { s.health.hardware = {7, 2, 2}; },
      [](NodeSources& s) { s.health.hardware = {8, 1, 1}; },
      [](NodeSources& s) { s.health.hardware = {8, 2, 1, {"mlx5_0:1"}}; },
      [](NodeSources& s) { s.node["status"]["allocatable"]["nvidia.com/gpu"] = "7"; },
      [](NodeSources& s) { s.node["status"]["conditions"][0]["status"] = "Unknown"; }};
  const std::vector<Change> losses = {[](NodeSources& s) { s.health = {}; },
                                      [](NodeSources& s) { s.health.results.erase("driver"); },
                                      [](NodeSources& s) { s.health.results["gpu-health"] = {Status::unknown}; },
                                      [](NodeSources& s) { s.health.silent_since = s.now - 6min; },
                                      [](NodeSources& s) { s.node["status"]["nodeInfo"]["bootID"] = "second"; },
                                      [](NodeSources& s) { s.now += 2min; },
                                      [](NodeSources& s) { s.leases = lease_with_outdated("gpu-7,gpu-0"); },
                                      [](NodeSources& s) { s.leases = lease_with_outdated("*"); },
                                      [](NodeSources& s) { s.leases = Json::array(); },
                                      [](NodeSources& s) { s.leases = Error{kForbidden}; },
                                      [](NodeSources& s) { s.pods = Json::array(); },
                                      [](NodeSources& s) { s.pods = Error{"timeout"}; }};
  const NodeSources whole{node("gpu-0"), good_health(), Json::array({lease()}), Json::array({part("agent")}),
                          wall_now()};
  using Word = cli::NodeStatus::Word;
  ASSERT_EQ(whole.status().word(), Word::healthy);
  for (unsigned seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(fmt::format("seed {}", seed));
    std::mt19937 random(seed);
    NodeSources sources = whole;
    if (random() % 2 == 0) {
      faults[random() % faults.size()](sources);
      ASSERT_TRUE(sources.status().is_ill());
    }
    for (int step = 0; step < 3; ++step) {
      const bool was_ill = sources.status().is_ill();
      losses[random() % losses.size()](sources);
      const cli::NodeStatus status = sources.status();
      ASSERT_TRUE(status.word() == Word::unknown || (was_ill && status.is_ill())) << status.reason();
    }
  }
}

TEST_F(Nodes, AFaultComesBeforeNotReadyAndThatBeforeAnySuspicion) {
  using Word = cli::NodeStatus::Word;
  using Change = void (*)(NodeSources&);
  const std::vector<std::pair<Word, Change>> worst_first = {
      {Word::faulty, [](NodeSources& s) { s.health.faults["driver"] = {.message = "No driver.", .by_agent = true}; }},
      {Word::not_ready, [](NodeSources& s) { s.node["status"]["conditions"][0]["status"] = "Unknown"; }},
      {Word::suspect, [](NodeSources& s) { s.health.claims[{"acs", "team"}] = {}; }},
      {Word::suspect,
       [](NodeSources& s) {
         s.node["status"]["conditions"].push_back(
             with({}, "{type: whichrank.dev/NodeFault, status: 'True', reason: ReportedByPod}"));
       }},
      {Word::suspect, [](NodeSources& s) { s.health.hardware = {8, 1, 1}; }},
      {Word::suspect, [](NodeSources& s) { s.node["status"]["allocatable"]["nvidia.com/gpu"] = "7"; }},
      {Word::unknown, [](NodeSources& s) { s.pods = Json::array(); }}};
  for (unsigned chosen = 1; chosen < 1U << worst_first.size(); ++chosen) {
    NodeSources sources{node("gpu-0"), good_health(), Json::array({lease()}), Json::array({part("agent")}), wall_now()};
    for (std::size_t i = 0; i < worst_first.size(); ++i) {
      if ((chosen >> i & 1U) != 0) worst_first[i].second(sources);
    }
    EXPECT_EQ(sources.status().word(), worst_first[std::countr_zero(chosen)].first) << "changes " << chosen;
  }
}

std::string check_output(const std::map<std::string, std::string>& statuses) {
  std::string table;
  for (const auto& [id, status] : statuses) table += fmt::format("{:<8} {:<16} Its words.\n", status, id);
  return table + "\nGo: 0 passed.\n";
}

TEST_F(Nodes, ACheckPassesOnlyWhatItTested) {
  std::map<std::string, std::string> whole;
  for (const char* id : {"acs", "driver", "rdma-ports", "gpu-memory", "gpu-compute", "gpu-health", "rdma-transfer"})
    whole[id] = "pass";
  const auto expect = [&](int code, const std::map<std::string, std::string>& statuses, const Result<Json>& object) {
    const cli::CheckResult result = cli::review_check(check_output(statuses), object);
    EXPECT_EQ(result.exit_code, code) << result.text;
    EXPECT_EQ(result.text.find("Go") != std::string::npos, code == 0) << result.text;
  };
  for (const Json& object : {node("remembered"), node("never-heard", {})}) {
    expect(0, whole, object);
    for (unsigned unknown = 1; unknown < 1U << whole.size(); ++unknown) {
      auto statuses = whole;
      unsigned bit = 0;
      for (auto& [id, status] : statuses) status = (unknown >> bit++ & 1U) != 0 ? "unknown" : status;
      expect(2, statuses, object);
    }
    auto port_down = whole;
    port_down["rdma-ports"] = "warn";
    port_down["rdma-transfer"] = "skip";
    expect(2, port_down, object);
    expect(1, whole, with(object, "status: {allocatable: {nvidia.com/gpu: '7'}}"));
    expect(1, whole,
           with(object, "status: {conditions: [{type: whichrank.dev/NodeFault, status: 'True', message: m}]}"));
  }
  const Json empty_node = with(node("cpu", {}), "status: {capacity: null, allocatable: null}");
  expect(2, {{"hostname", "pass"}, {"driver", "skip"}, {"rdma-ports", "skip"}}, empty_node);
  expect(2, {}, empty_node);
  expect(2, whole, Error{"timeout"});
}

TEST_F(Nodes, ReleaseAcceptsTheHardwareOfANodeInService) {
  jobs::NodeHealth one_card = good_health();
  one_card.hardware = {8, 1, 1};
  add_node(node("changed", one_card));
  add_node(node("whole"));
  cluster_.write("annotate", "");
  EXPECT_THAT(run("whichrank release changed").out, HasSubstr("asked to release"));
  EXPECT_THAT(run("whichrank release whole").out, Not(HasSubstr("asked to release")));
}

}  // namespace
}  // namespace whichrank::test
