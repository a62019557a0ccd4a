// The program's contract: flags, config, exit codes and the forms of the report.

#include <fmt/core.h>

#include "lib/base/file.h"
#include "preflight/agent_facts.h"
#include "preflight/report.h"
#include "tests/lib/host/fake_host/fake_host.h"
#include "tests/preflight/run.h"
#include "tests/support/paths.h"

namespace whichrank::preflight {
namespace {

class Command : public testing::Test {
 protected:
  Command() {
    host.port("mlx5_0", "1: DOWN");
    host.write("/sys/class/net/eth0/mtu", "1500");
  }

  Preflight run(const std::string& flags = "", const std::string& variables = "") const {
    return Preflight("--root " + host.root() + " " + flags, "WHICHRANK_REQUESTED_RDMA=1 " + variables);
  }

  std::string config(const std::string& text) const { return "--config " + scratch.write("config.yaml", text); }
  std::string file(const std::string& name) const { return *read_file(scratch.path(name)); }

  static void expect_refused(const test::Outcome& outcome, const std::string& words) {
    EXPECT_EQ(outcome.status, 2) << words;
    EXPECT_EQ(outcome.out, "");
    EXPECT_THAT(outcome.err, testing::AllOf(StartsWith("whichrank-preflight: "), HasSubstr(words)));
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome.err;
  }

  test::FakeHost host;
  test::Scratch scratch;
};

TEST_F(Command, ExitsWith91ForTheNodeAnd92WhenTheJobIsAtFaultToo) {
  EXPECT_EQ(run().status, 91);
  EXPECT_TRUE(run().report.blocked);
  EXPECT_EQ(run().report.checks.size(), 15);
  EXPECT_EQ(run("", "NCCL_SOCKET_IFNAME=bond0").status, 92);
  EXPECT_EQ(run("", "NCCL_IB_DISABLE=1").status, 0);
  EXPECT_EQ(run("", "WHICHRANK_DECLARED='NCCL_DEBUG=WARN;NCCL_IB_DISABLE=1'").status, 0);
}

TEST_F(Command, ObserveKeepsTheFailureAndLetsThePodRun) {
  for (const Preflight& observed :
       {run(config("mode: observe")), run("", "WHICHRANK_CONFIG='{mode: observe}'"), run("--mode observe")}) {
    EXPECT_EQ(observed.status, 0);
    EXPECT_FALSE(observed.report.blocked);
    EXPECT_THAT(observed.said("rdma-ports"), Says("fail"));
  }
}

TEST_F(Command, ACheckCanBeSoftenedSkippedOrChosen) {
  EXPECT_THAT(run(config("checks: {rdma-ports: {action: warn}}")).said("rdma-ports"), Says("warn", "DOWN"));
  EXPECT_THAT(run(config("checks: {rdma-ports: {action: skip}}")).said("rdma-ports"), Says("skip"));
  EXPECT_EQ(run("--skip acs,rdma-ports").status, 0);
  EXPECT_EQ(run("--only acs,gpu-peer --level quick").report.checks.size(), 2);
  EXPECT_EQ(run(config("level: quick")).report.checks.size(), 6);
  const Preflight annotated = run("", "WHICHRANK_SKIP='rdma-ports, nonesuch'");
  EXPECT_EQ(annotated.status, 0);
  EXPECT_THAT(annotated.out, HasSubstr("WHICHRANK_SKIP names 'nonesuch'"));
}

TEST_F(Command, ThresholdsComeFromAConfigAsWindowsSavesIt) {
  host.nvidia_gpu("03:00.0");
  EXPECT_THAT(run(config("\xEF\xBB\xBF# ours\r\nchecks:\r\n  gpu-health:\r\n    expected_gpus: 8\r\n  acs:\r\n"))
                  .said("gpu-health"),
              Says("fail", "should have 8"));
}

TEST_F(Command, AConfigMayHaveAnyLineEndsAndDocumentMarks) {
  for (const char* text : {"# ours\rmode: observe\r", "# ours\n---\nmode: observe\n...\n"})
    EXPECT_EQ(run(config(text)).status, 0) << text;
}

TEST_F(Command, ABadFlagGetsOneLine) {
  expect_refused(run("--frobnicate"), "--frobnicate");
  expect_refused(run("--only acs,gpu"), "no check is named 'gpu'");
  expect_refused(run("--level deep"), "'deep'");
  expect_refused(run("--duration 5"), "needs --level burn-in");
  expect_refused(run("--level burn-in --duration nan"), "--duration");
  expect_refused(run("--config /nonexistent"), "cannot read /nonexistent: No such file");
  expect_refused(run("--peers /"), "Is a directory");
  expect_refused(Preflight("--root /nonexistent"), "cannot read /nonexistent");
  expect_refused(Preflight("--root " + scratch.write("notes.txt", "no archive")), "it is no capture");
  expect_refused(test::shell("whichrank-preflight --output xml"), "'xml'");
}

TEST_F(Command, ABadConfigGetsItsLine) {
  expect_refused(run(config("mode: enforce\nchekcs: {}")), "config.yaml:2: unknown key 'chekcs'");
  expect_refused(run(config("checks:\n  acs: {}\n  gpu: {}")), "config.yaml:3: unknown key 'gpu'");
  expect_refused(run(config("checks:\n  acs:\n    max_gib: 1")), ":3: unknown key 'max_gib' in check acs");
  expect_refused(run(config("checks:\n  gpu-memory: {max_gib: lots}")), ":2: max_gib is 'lots'");
  expect_refused(run(config("checks: {gpu-ipc: {block_on_rocm: 2}}")), "true or false");
  expect_refused(run(config("mode: enforce\nmode: observe")), ":2: key 'mode' is repeated");
  expect_refused(run(config("mode: enforce\n---\nlevel: quick")), ":3: a second YAML document");
  expect_refused(run(config("mode: strict")), "enforce, observe");
  expect_refused(run(config("hang_seconds: 0")), "from 0.1");
  expect_refused(run(config("- a")), "must be a mapping");
  expect_refused(run(config("a: [")), "config.yaml:1");
  expect_refused(run(config("mode: observe\n,")), "config.yaml:2");
  expect_refused(run(config(std::string(100000, '['))), "config.yaml:1");
  expect_refused(run("--config /dev/zero"), "larger than");
  expect_refused(run("", "WHICHRANK_CONFIG='level: 3'"), "WHICHRANK_CONFIG:1");
}

TEST_F(Command, WhenInjectedBadInputIsUnknownAndThePodRuns) {
  for (const std::string& flags :
       {std::string("--frobnicate"), config("mode: strict"), std::string("--peers /nonexistent")}) {
    const Preflight injected = run("--injected " + flags + " --termination-log " + scratch.write("message", ""));
    EXPECT_EQ(injected.status, 0);
    EXPECT_THAT(injected.said("rdma-ports"), Says("unknown", "own set-up is wrong"));
    EXPECT_THAT(file("message"), StartsWith("Not checked."));
  }
}

TEST_F(Command, ACrashIsUnknownAndThePodRuns) {
  // The peers file is a pipe, which holds the working process until it is killed.
  const test::Outcome crashed =
      test::shell(fmt::format("mkfifo {0}; whichrank-preflight --injected --root {1} --peers {0} & exec 3>{0}; "
                              "kill -KILL $(grep -ls \"^PPid:.$!$\" /proc/[0-9]*/status | cut -d/ -f3); wait $!",
                              scratch.path("pipe"), host.root()));
  EXPECT_EQ(crashed.status, 0);
  EXPECT_THAT(crashed.out, HasSubstr("The preflight itself failed: it was killed by signal 9"));
}

TEST_F(Command, PeersComeFromYamlOrJson) {
  const auto peers = [&](const std::string& text) {
    return run("--only hostname --peers " + scratch.write("peers", text), "NODE_NAME=gpu-2");
  };
  EXPECT_EQ(peers("- {pod: job-0, node: gpu-1, hostname: worker}").status, 92);
  EXPECT_EQ(peers("- {pod: job-0, node: gpu-2, hostname: worker}").status, 0);
  EXPECT_THAT(peers(R"({"self": {"created": "2030-01-01T00:00:00Z"},
                       "others": [{"node": "gpu-1", "hostname": "worker", "created": "2031-01-01T00:00:00Z"}]})")
                  .said("hostname"),
              Says("warn"));
  expect_refused(peers("- pod: a\n  host: b"), "peers:2: unknown key 'host'");
}

TEST_F(Command, WritesTheReportAndTheMessageWhetherOrNotItBlocks) {
  const std::string flags = "--report " + scratch.path("report") + " --termination-log " + scratch.path("message");
  const Preflight blocked = run(flags);
  EXPECT_EQ(*parse_json(file("report")), *parse_json(blocked.out));
  EXPECT_THAT(file("message"),
              testing::MatchesRegex("rdma-ports failed: No RDMA port is active[^\n]*\nNext: On the node run `rdma link "
                                    "show mlx5_0/1`[^\n]*\nBlocked: the node[^\n]*\n"));
  run(flags + " --skip rdma-ports");
  EXPECT_THAT(file("message"), testing::MatchesRegex("Go: [^\n]*\n"));
}

TEST_F(Command, ACopyThatCannotBeWrittenChangesNoVerdict) {
  const Preflight blocked = run("--termination-log /nonexistent/message");
  EXPECT_EQ(blocked.status, 91);
  EXPECT_THAT(blocked.err, HasSubstr("cannot write /nonexistent/message"));
  EXPECT_EQ(run("--skip rdma-ports --report /dev/full").status, 0);
  EXPECT_EQ(run("--skip rdma-ports --capture /nonexistent/x").status, 2);
}

TEST_F(Command, AFolderThatHoldsNoHostIsBadInput) {
  expect_refused(Preflight("--root " + scratch.path()), "holds no host");
}

TEST_F(Command, ARunThatSawNothingBlocksNothingAndDoesNotSayGo) {
  scratch.write("proc/uptime", "1 1");
  const test::Outcome blind = test::shell("whichrank-preflight --level quick --root " + scratch.path());
  EXPECT_EQ(blind.status, 0);
  EXPECT_THAT(blind.out,
              testing::AllOf(HasSubstr("unknown  driver"), HasSubstr("\nNot checked: "), Not(HasSubstr("Go"))));
}

TEST_F(Command, ACaptureIsFoundUnderAnyTopFolderPackedOrNot) {
  const std::string example = test::source_path("examples/faulty-host");
  const std::string expected = Preflight("--root " + example).out;
  const auto prepare = [&](const std::string& commands) {
    ASSERT_EQ(test::shell("cd " + scratch.path() + " && " + commands).status, 0);
  };
  for (const std::string folder : {"host", "gpu-07", "ticket/host", "tmp/a/b/host"}) {
    prepare("rm -rf in && mkdir -p in/" + folder + " && cp -a " + example + "/. in/" + folder +
            " && touch in/notes.txt && tar czf in.tgz -C in .");
    EXPECT_EQ(Preflight("--root " + scratch.path("in")).out, expected) << folder;
    EXPECT_EQ(Preflight("--root " + scratch.path("in.tgz")).out, expected) << folder;
  }
  prepare("cp -al in/tmp/a/b/host in/copy && tar czf in.tgz -C in tmp copy");
  EXPECT_EQ(Preflight("--root " + scratch.path("in.tgz")).out, expected) << "its files are hard links";
  prepare("cp -a in/copy in/other");
  expect_refused(Preflight("--root " + scratch.path("in")), "holds 2 hosts");
}

TEST_F(Command, TheExampleHostIsFaultyAndSoIsItsCapture) {
  const std::string variables = "NCCL_IB_HCA=mlx5_0,mlx5_1 SECRET=hunter2";
  const Preflight example(
      "--root " + test::source_path("examples/faulty-host") + " --capture " + scratch.path("host.tar.gz"), variables);
  EXPECT_THAT(example.said("acs"), Says("fail", "0000:11:01.0"));
  EXPECT_THAT(example.said("rdma-ports"), Says("fail", "mlx5_1:1"));
  ASSERT_EQ(test::shell("cd " + scratch.path() + " && tar xf host.tar.gz && ! grep -r hunter2 host").status, 0);
  EXPECT_EQ(Preflight("--root " + scratch.path("host"), variables).out, example.out);
  EXPECT_EQ(Preflight("--root " + scratch.path()).out, example.out) << "where it was unpacked, with its own settings";
  EXPECT_EQ(Preflight("--root " + scratch.path("host.tar.gz")).out, example.out) << "as it was saved";
  EXPECT_THAT(Preflight("--root " + scratch.path("host.tar.gz"), "NCCL_IB_HCA=mlx5_0").said("rdma-ports"),
              Says("pass"));
  expect_refused(Preflight("--root " + scratch.write("cut.tar.gz", file("host.tar.gz").substr(0, 900))), "cut short");
  EXPECT_THAT(file("host/settings.txt"), HasSubstr("NCCL_IB_HCA=mlx5_0,mlx5_1\n"));
}

TEST_F(Command, DrawsTheTopology) {
  host.one_switch(0x1D, 0x01);
  host.bridge("00:09.0", "");
  host.nvidia_gpu("03:00.0", "02:00.0");
  host.write_pci("03:00.0", "current_link_width", "8");
  host.card("04:00.0", "02:01.0");
  host.port("mlx5_1", "4: ACTIVE", "04:00.0");
  EXPECT_EQ(test::shell("whichrank-preflight --topology --root " + host.root()).out, R"(Host, IOMMU not known
└─ 0000:00:01.0  root port  ACS 0000
   └─ 0000:01:00.0  switch  no ACS
      ├─ 0000:02:00.0  switch port  ACS 001d redirects
      │  └─ 0000:03:00.0  GPU  NVIDIA 2330 (no driver)  x8 of x16 32 GT/s
      └─ 0000:02:01.0  switch port  ACS 0001
         └─ 0000:04:00.0  NIC  mlx5_1:1 InfiniBand ACTIVE  x16 32 GT/s
Not on PCI: mlx5_0:1 InfiniBand DOWN
)");
}

TEST_F(Command, OnlyATerminalGetsColour) {
  const std::string command = "WHICHRANK_REQUESTED_RDMA=1 whichrank-preflight --root " + host.root();
  EXPECT_THAT(test::shell(command).out, Not(HasSubstr("\x1b")));
  EXPECT_THAT(test::shell("TERM=xterm NO_COLOR= script -qc '" + command + "' /dev/null").out,
              HasSubstr("\x1b[1;31mfail"));
}

TEST(Report, TheMessageFitsAKibibyteAndLeadsWithTheJobsFaultAndAWholeStep) {
  PreflightReport report{.blocked = true};
  std::string summary;
  while (summary.size() < 1900) summary += "It is bröken. ";
  for (const checks::Check& check : checks::all_checks()) {
    report.checks.push_back({check.id, Status::fail, summary, "Run `this`  Also: " + summary,
                             check.id == "environment" ? Fault::job : Fault::node, true});
  }
  const std::string message = as_termination_message(report);
  EXPECT_LE(message.size(), 1024);
  EXPECT_THAT(message, StartsWith("environment failed: It is"));
  EXPECT_THAT(message, HasSubstr("bröken.\nNext: Run `this`\nAlso failed: hostname, gpu-allocation"));
  EXPECT_THAT(message, testing::EndsWith("(exit 92).\n"));
}

TEST(Report, ACheckThatTheOperatorDemotedOnlyWarns) {
  const checks::Inputs inputs{.node = {.rdma_ports = {{.device = "mlx5_0", .state = "DOWN"}}},
                              .pod = {.settings = {{kRdmaSetting, "1"}}, .rdma_devices = {"mlx5_0"}}};
  EXPECT_TRUE(judge_all({}, inputs, {"acs"}).blocked);
  const PreflightReport report = judge_all({.only = {"rdma-ports"}}, inputs, {"rdma-ports"});
  EXPECT_FALSE(report.blocked);
  EXPECT_THAT(report.checks.at(0).summary, HasSubstr("failing on many nodes"));
}

TEST(AgentFacts, FillInWhatThePodCannotReadIfTheyAreOfThisBoot) {
  const NodeFacts agent{.boot_id = "a",
                        .uptime = 9,
                        .pci = {{.address = "0000:02:00.0", .config_read = true, .acs_control = 0x1D}},
                        .dkms = {{.name = "nvidia"}},
                        .rdma_ports = {{.device = "mlx5_0"}},
                        .kernel_log_read = true,
                        .kernel_log = {{5, "Xid"}}};
  NodeFacts own{.boot_id = "b", .pci = {{.address = "0000:02:00.0"}}};
  add_agent_facts(own, agent);
  EXPECT_FALSE(own.pci.at(0).config_read);
  own.boot_id = "a";
  add_agent_facts(own, agent);
  EXPECT_TRUE(own.pci.at(0).config_read && own.pci.at(0).redirects());
  EXPECT_EQ(own.dkms.size(), 1);
  EXPECT_EQ(own.uptime - own.kernel_log.at(0).seconds_since_boot, 4);
  EXPECT_TRUE(own.rdma_ports.empty()) << "the pod's ports are the ones that it sees";
}

}  // namespace
}  // namespace whichrank::preflight
