#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/http/metrics.h"
#include "lib/model/finding.h"
#include "lib/model/node_facts.h"

namespace whichrank::agent {

// Turns successive readings of a node into metrics. For one thread.
class NodeMetrics {
 public:
  explicit NodeMetrics(http::Metrics& metrics);

  void observe(const NodeFacts& facts, const std::vector<Finding>& findings);

 private:
  void observe_ports(const std::vector<RdmaPort>& ports);
  void observe_xids(const NodeFacts& facts);

  http::GaugeSet checks_;
  http::GaugeSet ports_up_;
  prometheus::Family<prometheus::Counter>& port_downs_;
  prometheus::Family<prometheus::Counter>& port_events_;
  prometheus::Family<prometheus::Counter>& xids_;
  std::map<std::string, RdmaPort> last_ports_;
  std::optional<double> last_kernel_line_;
};

}  // namespace whichrank::agent
