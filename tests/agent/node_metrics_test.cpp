#include "agent/node_metrics.h"

#include <gmock/gmock.h>

#include "agent/node_monitor.h"
#include "tests/support/paths.h"

namespace whichrank::agent {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class NodeMetricsTest : public ::testing::Test {
 protected:
  std::string after_port(const std::string& state, std::map<std::string, std::int64_t> counters = {}) {
    node.observe({.rdma_ports = {{.device = "mlx5_0", .state = state, .counters = std::move(counters)}}}, {});
    return metrics.text();
  }

  http::Metrics metrics;
  NodeMetrics node{metrics};
};

TEST_F(NodeMetricsTest, CountsAPortThatFallsButNotOneThatWasNeverUp) {
  EXPECT_THAT(after_port("DOWN"), HasSubstr("rdma_port_downs_total{port=\"mlx5_0:1\"} 0\n"));
  EXPECT_THAT(after_port("ACTIVE"), HasSubstr("rdma_port_up{port=\"mlx5_0:1\"} 1\n"));
  EXPECT_THAT(after_port(""), Not(HasSubstr("rdma_port_up{")));
  EXPECT_THAT(after_port("DOWN"), HasSubstr("rdma_port_up{port=\"mlx5_0:1\"} 0\n"));
  EXPECT_THAT(after_port("DOWN"), HasSubstr("rdma_port_downs_total{port=\"mlx5_0:1\"} 1\n"));
}

TEST_F(NodeMetricsTest, CountsGrowthAcrossAFailedReadAndAClearing) {
  const std::string series = "rdma_port_events_total{counter=\"symbol_error\",port=\"mlx5_0:1\"} ";
  EXPECT_THAT(after_port("ACTIVE", {{"symbol_error", 500}}), HasSubstr(series + "0\n"));
  after_port("ACTIVE");
  EXPECT_THAT(after_port("ACTIVE", {{"symbol_error", 507}}), HasSubstr(series + "7\n"));
  EXPECT_THAT(after_port("ACTIVE", {{"symbol_error", 2}}), HasSubstr(series + "9\n"));
}

TEST_F(NodeMetricsTest, CountsEachNewHardwareXidOnce) {
  const auto xid = [](double at, int number) {
    return KernelLine{at, "NVRM: Xid (PCI:0000:3b:00): " + std::to_string(number) + ", pid=1"};
  };
  node.observe({.kernel_log_read = true, .kernel_log = {xid(1, 79)}}, {});
  const NodeFacts later{.kernel_log_read = true, .kernel_log = {xid(1, 79), xid(2, 13), xid(3, 48)}};
  node.observe(later, {});
  node.observe(later, {});
  EXPECT_THAT(metrics.text(), HasSubstr("gpu_xids_total{fatal=\"true\"} 1\n"));
  EXPECT_THAT(metrics.text(), HasSubstr("gpu_xids_total{fatal=\"false\"} 0\n"));
}

TEST_F(NodeMetricsTest, ShowsOneStatusForEachCheckOfAHost) {
  node.observe({}, {{.id = "driver", .status = Status::fail}});
  NodeMonitor monitor(test::source_path("examples/faulty-host"), 600s);
  const NodeFacts facts = monitor.facts();
  node.observe(facts, monitor.judge(facts, SteadyTime()));
  EXPECT_THAT(metrics.text(), HasSubstr("node_check{check=\"driver\",status=\"pass\"} 1\n"));
  EXPECT_THAT(metrics.text(), Not(HasSubstr("check=\"driver\",status=\"fail\"")));
  EXPECT_THAT(metrics.text(), HasSubstr("rdma_port_up{port=\"mlx5_1:1\"} 0\n"));
}

}  // namespace
}  // namespace whichrank::agent
