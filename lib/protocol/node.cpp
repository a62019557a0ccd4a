#include "lib/protocol/node.h"

#include <cmath>

namespace whichrank::protocol {

Json to_json(const NodeReport& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(to_json(finding));
  Json lines = Json::array();
  for (const NodeReport::KernelLine& line : report.kernel_log) {
    lines.push_back({{"age", std::llround(line.age.count())}, {"text", line.text}});
  }
  return {{"findings", std::move(findings)}, {"kernel_log", std::move(lines)}, {"fabric", report.fabric_url}};
}

NodeReport node_report_from_json(const Json& json) {
  NodeReport report{.fabric_url = json_string(json, {"fabric"})};
  for (const Json& finding : json_array(json, {"findings"})) report.findings.push_back(finding_from_json(finding));
  for (const Json& line : json_array(json, {"kernel_log"})) {
    report.kernel_log.push_back({.age = Seconds(json_int(line, {"age"})), .text = json_string(line, {"text"})});
  }
  return report;
}

}  // namespace whichrank::protocol
