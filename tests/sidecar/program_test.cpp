#include "tests/sidecar/program.h"

#include <algorithm>

#include "sidecar/options.h"

namespace whichrank::sidecar {
namespace {

using ::testing::HasSubstr;

TEST_F(Sidecar, CountsLinesAndExportsTheDiagnosis) {
  const std::string out = run(R"sh(
    start --log 'logs/*.log'
    mkdir logs; cp "$timeout" logs
    eventually has_metric "whichrank_log_lines_total $(wc -l <"$timeout")"
    eventually has_metric 'whichrank_diagnosis{owner="unknown",reason="CollectiveTimeout"} 1'
    stop)sh");
  EXPECT_THAT(out, HasSubstr("CollectiveTimeout: "));
}

TEST_F(Sidecar, SaysNothingOfAHealthyJob) {
  EXPECT_EQ(run(R"(start --log "$jobs/healthy/input/trainer-0.log" --termination-log end; stop; cat end)"),
            "No failure in this pod's output.\n");
}

TEST_F(Sidecar, ReadsOnceMoreOnSigtermEvenALineWithNoEnd) {
  EXPECT_THAT(run(R"(start --log job.log; grep -m1 Watchdog "$timeout" | tr -d '\n' >job.log; stop)"),
              HasSubstr("CollectiveTimeout"));
}

TEST_F(Sidecar, FollowsTheFilesThatSettingsName) {
  EXPECT_THAT(run(R"(export NCCL_DEBUG_FILE=$PWD/nccl.%h.%p UCX_LOG_FILE=$PWD/ucx.%p
    start; echo one >nccl.gpu-1.7; echo two >ucx.8
    eventually has_metric 'whichrank_log_lines_total 2'; metrics; stop)"),
              HasSubstr("whichrank_log_bytes_total 8"));
}

TEST_F(Sidecar, JoinsARecordThatRotationSplit) {
  const std::string out = run(R"(
    mkdir -p pod/main; line=$(grep -m1 Watchdog "$timeout" | cut -d' ' -f2-)
    echo "2026-01-01T00:00:00.000000001Z stderr P ${line:0:90}" >pod/main/0.log.20260101-000000
    gzip pod/main/0.log.20260101-000000
    echo "2026-01-01T00:00:00.000000002Z stderr F ${line:90}" >pod/main/0.log
    start --pod-logs pod; stop)");
  EXPECT_THAT(out, HasSubstr("CollectiveTimeout"));
}

TEST_F(Sidecar, SurvivesJunkAndAnEndlessLineInBoundedMemory) {
  const std::string out = run(R"sh(
    { head -c 20M /dev/urandom; head -c 200M /dev/zero | tr '\0' x; echo; cat "$timeout"; } >job.log
    start --log job.log
    eventually has_metric 'whichrank_diagnosis{owner="unknown",reason="CollectiveTimeout"} 1'
    awk '/VmHWM/ { print ($2 < 150000 ? "bounded" : $0) }' "/proc/$sidecar/status"; stop)sh");
  EXPECT_THAT(out, HasSubstr("bounded"));
}

TEST_F(Sidecar, APortInUseCostsOnlyTheMetrics) {
  const std::string out = run(R"(
    start; first=$sidecar; mv said said.first
    at=127.0.0.1:$port start --log "$timeout"; stop; cat said; sidecar=$first; stop)");
  EXPECT_THAT(out, HasSubstr("CollectiveTimeout"));
  EXPECT_THAT(out, HasSubstr("going on without metrics"));
}

TEST(SidecarOptions, NameNoRasThatMayBeAnotherJobs) {
  const auto policy = [](std::vector<const char*> flags) {
    flags.insert(flags.begin(), "whichrank-sidecar");
    return parse_options(static_cast<int>(flags.size()), flags.data())->ras;
  };
  EXPECT_EQ(policy({}), RasPolicy::never);
  EXPECT_EQ(policy({"--injected"}), RasPolicy::after_failure);
  EXPECT_EQ(policy({"--ras=after-failure"}), RasPolicy::after_failure);
}

TEST_F(Sidecar, AsksRasOnlyAfterATimeout) {
  const std::string out = run(R"(
    serve_ras "$jobs/stall/input/ras.txt"
    head -n 4 "$timeout" >job.log
    start --log job.log
    sleep 2; echo "before: $(tail -n +2 heard)."
    tail -n +5 "$timeout" >>job.log
    eventually grep -q status heard; sleep 1; stop)");
  EXPECT_THAT(out, HasSubstr("before: ."));
  EXPECT_THAT(out, HasSubstr("ank 2"));
}

TEST_F(Sidecar, ExportsTheTransportRdmaErrorsAndThePreflight) {
  scratch.write("report.json",
                R"({"schema": 1, "blocked": false, "checks": [{"id": "acs", "status": "warn", "seconds": 0.5}]})");
  scratch.write("job.log",
                "a:7:7 [0] NCCL INFO Using network IB\n"
                "a:7:9 [0] transport/net_ib.cc:1696 NCCL WARN NET/IB: Got completion from peer 192.0.2.7<4321> with "
                "status=12 opcode=0 len=0 vendor err 129 (Recv)\n");
  const std::string out = run(R"(
    start --log job.log --preflight-report report.json
    eventually has_metric 'whichrank_rdma_errors_total{status="RETRY_EXC_ERR"} 1'; metrics)");
  EXPECT_THAT(out, HasSubstr("whichrank_transport{transport=\"IB\"} 1\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_socket_fallback 0\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_preflight_check{check=\"acs\",status=\"warn\"} 1\n"));
  EXPECT_THAT(out, HasSubstr("whichrank_preflight_check_seconds{check=\"acs\"} 0.5"));
}

TEST_F(Sidecar, BadInputGetsOneLineAndStatus2) {
  scratch.write("rules.yaml", "rules: [");
  for (const auto& [flags, named] :
       std::vector<std::pair<std::string, std::string>>{{"--lgo x", "--lgo"},
                                                        {"--metrics-address nowhere", "nowhere"},
                                                        {"--log .", "folder"},
                                                        {"--ras sometimes", "sometimes"},
                                                        {"--pipes stem", "--dumps"},
                                                        {"--pod-logs absent", "absent"},
                                                        {"--rules absent", "absent"},
                                                        {"--rules rules.yaml", "rules.yaml"}}) {
    const test::Outcome outcome =
        test::shell("cd " + scratch.path() + "; timeout 20 whichrank-sidecar --ras-address off " + flags);
    EXPECT_EQ(outcome.status, 2) << flags;
    EXPECT_THAT(outcome.err, HasSubstr(named));
    EXPECT_EQ(std::count(outcome.err.begin(), outcome.err.end(), '\n'), 1) << outcome.err;
  }
}

}  // namespace
}  // namespace whichrank::sidecar
