#include "agent/node_monitor.h"

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/checks/node.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::agent {
namespace {

constexpr std::size_t kMaxReportedLines = 40;
constexpr std::size_t kLongestReportedLine = 900;
constexpr Seconds kFactsLifetime = 1s;

}  // namespace

NodeFacts NodeMonitor::facts() {
  const std::lock_guard lock(mutex_);
  if (!read_at_ || steady_now() - *read_at_ >= kFactsLifetime) {
    facts_ = host::read_node_facts(root_);
    read_at_ = steady_now();
  }
  return facts_;
}

std::vector<Finding> NodeMonitor::judge(const NodeFacts& node, SteadyTime now) {
  std::vector<Finding> findings = checks::judge_node(node);
  for (Finding& finding : findings) {
    finding.details = Json::object();
    if (finding.id == "driver") {
      // A new node, or one whose driver is being upgraded, has none for some minutes.
      const bool missing = finding.status == Status::fail;
      driver_missing_since_ = missing ? std::optional(driver_missing_since_.value_or(now)) : std::nullopt;
      if (missing && now - *driver_missing_since_ < driver_grace_) {
        finding = {.id = finding.id, .summary = "Waiting for the driver to load."};
      }
    }
  }
  return findings;
}

protocol::NodeReport node_report(const NodeFacts& node, const std::vector<Finding>& findings) {
  protocol::NodeReport report{.findings = findings};
  const std::size_t count = node.kernel_log.size();
  for (std::size_t i = count - std::min(count, kMaxReportedLines); i < count; ++i) {
    const KernelLine& line = node.kernel_log[i];
    report.kernel_log.push_back(
        {.age = Seconds(node.uptime - line.seconds_since_boot), .text = shorten(line.text, kLongestReportedLine)});
  }
  return report;
}

}  // namespace whichrank::agent
