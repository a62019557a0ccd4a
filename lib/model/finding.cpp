#include "lib/model/finding.h"

#include <algorithm>
#include <array>

#include "lib/base/text.h"

namespace whichrank {
namespace {

constexpr std::array<std::string_view, 5> kStatusNames = {"pass", "warn", "fail", "skip", "unknown"};

Status status_named(std::string_view name) {
  for (std::size_t i = 0; i < kStatusNames.size(); ++i) {
    if (kStatusNames[i] == name) return static_cast<Status>(i);
  }
  return Status::unknown;
}

std::vector<std::string> strings_at(const Json& json, std::string_view key) {
  std::vector<std::string> strings;
  for (const Json& item : json_array(json, {key})) {
    if (item.is_string()) strings.push_back(printable(item.get<std::string>()));
  }
  return strings;
}

}  // namespace

std::string_view to_string(Status status) { return kStatusNames.at(static_cast<std::size_t>(status)); }

bool saw_nothing(const PreflightReport& report) {
  const auto count = [&](Status status) { return std::ranges::count(report.checks, status, &Finding::status); };
  return count(Status::unknown) > 0 && count(Status::unknown) + count(Status::skip) == std::ssize(report.checks);
}

Json to_json(const Finding& finding) {
  Json json = {{"id", finding.id},           {"status", to_string(finding.status)},
               {"summary", finding.summary}, {"next", finding.next},
               {"blocks", finding.blocks},   {"seconds", finding.seconds}};
  if (finding.status == Status::fail || finding.status == Status::warn) {
    json["fault"] = finding.fault == Fault::node ? "node" : "job";
  }
  if (!finding.confirms.empty()) json["confirms"] = finding.confirms;
  if (!finding.rules_out.empty()) json["rules_out"] = finding.rules_out;
  if (!finding.details.empty()) json["details"] = finding.details;
  return json;
}

Json to_json(const PreflightReport& report) {
  Json checks = Json::array();
  for (const Finding& finding : report.checks) checks.push_back(to_json(finding));
  return {{"schema", 1}, {"blocked", report.blocked}, {"checks", std::move(checks)}};
}

Finding finding_from_json(const Json& json) {
  const Json& seconds = json_at(json, {"seconds"});
  return {.id = printable(json_string(json, {"id"})),
          .status = status_named(json_string(json, {"status"})),
          .summary = printable(json_string(json, {"summary"})),
          .next = printable(json_string(json, {"next"})),
          .fault = json_string(json, {"fault"}) == "job" ? Fault::job : Fault::node,
          .blocks = json_bool(json, {"blocks"}),
          .confirms = strings_at(json, "confirms"),
          .rules_out = strings_at(json, "rules_out"),
          .seconds = seconds.is_number() ? seconds.get<double>() : 0,
          .details = json_object(json, {"details"})};
}

Result<PreflightReport> report_from_json(const Json& json) {
  if (json_int(json, {"schema"}) != 1 || !json_at(json, {"checks"}).is_array()) {
    return Error{"not a preflight report of schema 1"};
  }
  PreflightReport report{.blocked = json_bool(json, {"blocked"})};
  for (const Json& check : json_array(json, {"checks"})) report.checks.push_back(finding_from_json(check));
  return report;
}

}  // namespace whichrank
