#include "lib/protocol/node.h"

#include <cmath>

namespace whichrank::protocol {

Json to_json(const WatcherSettings& settings) {
  return {{"watchers",
           {{"rules", settings.rules},
            {"quote_logs", settings.quote_logs},
            {"detect_stalls", settings.detect_stalls},
            {"plugin", settings.has_plugin}}}};
}

std::optional<WatcherSettings> watcher_settings_from_json(const Json& json) {
  const Json& settings = json_at(json, {"watchers"});
  if (!settings.is_object()) return std::nullopt;
  return WatcherSettings{.rules = json_string(settings, {"rules"}),
                         .quote_logs = json_bool(settings, {"quote_logs"}),
                         .detect_stalls = json_bool(settings, {"detect_stalls"}),
                         .has_plugin = json_bool(settings, {"plugin"})};
}

Json to_json(const Hardware& hardware) {
  return {{"gpus", hardware.gpus},
          {"rdma_cards", hardware.rdma_cards},
          {"active_ports", hardware.active_ports},
          {"dead_ports", hardware.dead_ports},
          {"passed_through_gpus", hardware.passed_through_gpus},
          {"may_lend_cards", hardware.may_lend_cards}};
}

Hardware hardware_from_json(const Json& json) {
  Hardware hardware{.gpus = json_int(json, {"gpus"}),
                    .rdma_cards = json_int(json, {"rdma_cards"}),
                    .active_ports = json_int(json, {"active_ports"}),
                    .passed_through_gpus = json_int(json, {"passed_through_gpus"}),
                    .may_lend_cards = json_bool(json, {"may_lend_cards"})};
  for (const Json& port : json_array(json, {"dead_ports"})) hardware.dead_ports.push_back(json_string(port, {}));
  return hardware;
}

Json to_json(const NodeReport& report) {
  Json findings = Json::array();
  for (const Finding& finding : report.findings) findings.push_back(to_json(finding));
  Json lines = Json::array();
  for (const NodeReport::KernelLine& line : report.kernel_log) {
    lines.push_back({{"age", std::llround(line.age.count())}, {"text", line.text}});
    if (!line.owners.empty()) lines.back()["owners"] = line.owners;
  }
  Json json = {{"findings", std::move(findings)}, {"kernel_log", std::move(lines)}, {"fabric", report.fabric_url}};
  if (report.hardware) json["hardware"] = to_json(*report.hardware);
  return json;
}

NodeReport node_report_from_json(const Json& json) {
  NodeReport report{.fabric_url = json_string(json, {"fabric"})};
  if (const Json& hardware = json_at(json, {"hardware"}); hardware.is_object())
    report.hardware = hardware_from_json(hardware);
  for (const Json& finding : json_array(json, {"findings"})) report.findings.push_back(finding_from_json(finding));
  for (const Json& line : json_array(json, {"kernel_log"})) {
    report.kernel_log.push_back({.age = Seconds(json_int(line, {"age"})), .text = json_string(line, {"text"})});
    for (const auto& [uid, value] : json_object(line, {"owners"}).items())
      report.kernel_log.back().owners[uid] = static_cast<int>(json_int(value, {}));
  }
  return report;
}

}  // namespace whichrank::protocol
