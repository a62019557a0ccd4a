#include "agent/node_metrics.h"

#include "lib/checks/xid.h"

namespace whichrank::agent {

NodeMetrics::NodeMetrics(http::Metrics& metrics)
    : checks_(metrics.gauges("node_check", "1 for the status that each check gives the whole node.")),
      ports_up_(metrics.gauges("rdma_port_up", "1 while an RDMA port is active.")),
      port_downs_(metrics.counters("rdma_port_downs_total", "Times that an active RDMA port was next seen down.")),
      port_events_(
          metrics.counters("rdma_port_events_total", "Growth of an RDMA port's counters since the agent started.")),
      xids_(
          metrics.counters("gpu_xids_total", "Hardware errors that NVIDIA's driver logged since the agent started.")) {
  for (const char* fatal : {"true", "false"}) xids_.Add({{"fatal", fatal}});  // increase() needs to see the zero
}

void NodeMetrics::observe(const NodeFacts& facts, const std::vector<Finding>& findings) {
  for (const Finding& finding : findings) {
    checks_.set({{"check", finding.id}, {"status", std::string(to_string(finding.status))}}, 1);
  }
  checks_.drop_others();
  observe_ports(facts.rdma_ports);
  observe_xids(facts);
}

void NodeMetrics::observe_ports(const std::vector<RdmaPort>& ports) {
  for (const RdmaPort& port : ports) {
    RdmaPort& last = last_ports_[port.name()];
    if (!port.state.empty()) {
      ports_up_.set({{"port", port.name()}}, port.active() ? 1 : 0);
      port_downs_.Add({{"port", port.name()}}).Increment(last.active() && port.down() ? 1 : 0);
      last.state = port.state;
    }
    for (const auto& [name, count] : port.counters) {
      std::int64_t& before = last.counters.try_emplace(name, count).first->second;
      const std::int64_t growth = count >= before ? count - before : count;  // a counter that fell was cleared
      port_events_.Add({{"port", port.name()}, {"counter", name}}).Increment(static_cast<double>(growth));
      before = count;
    }
  }
  ports_up_.drop_others();
}

void NodeMetrics::observe_xids(const NodeFacts& facts) {
  if (!facts.kernel_log_read) return;
  for (const KernelLine& line : facts.kernel_log) {
    if (!last_kernel_line_ || line.seconds_since_boot <= *last_kernel_line_) continue;
    if (const auto xid = checks::hardware_xid(line.text))
      xids_.Add({{"fatal", xid->fatal ? "true" : "false"}}).Increment();
  }
  last_kernel_line_ =
      facts.kernel_log.empty() ? last_kernel_line_.value_or(0) : facts.kernel_log.back().seconds_since_boot;
}

}  // namespace whichrank::agent
