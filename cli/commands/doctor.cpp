#include <fmt/core.h>

#include <algorithm>

#include "cli/cluster/canary.h"
#include "cli/cluster/installation.h"
#include "cli/commands/commands.h"
#include "lib/base/clock.h"

namespace whichrank::cli {
namespace {

std::string as_json(const std::vector<Finding>& findings, bool broken) {
  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({{"id", finding.id},
                      {"status", to_string(finding.status)},
                      {"summary", finding.summary},
                      {"next", finding.next}});
  }
  return dump_json({{"schema", 1}, {"broken", broken}, {"checks", checks}}, 2) + "\n";
}

std::string as_text(const std::vector<Finding>& findings, bool broken) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{:<12}{}\n", to_string(finding.status), finding.id, finding.summary);
    if (!finding.next.empty()) text += fmt::format("{:<21}Next: {}\n", "", finding.next);
  }
  const auto unseen = std::ranges::count(findings, Status::unknown, &Finding::status);
  if (broken) return text + "\nThe installation is broken.\n";
  if (unseen > 0)
    return text +
           fmt::format("\nNothing that was seen is broken, but {} could not be made.\n", counted(unseen, "check"));
  return text + "\nThe installation works.\n";
}

}  // namespace

Result<int> doctor(const Kubectl& kubectl, const ReportOptions& options) {
  Result<Installation> seen = read_installation(kubectl);
  if (!seen) return seen.error();
  const WallTime read_at = wall_now();
  if (options.canary_seconds > 0)
    seen->canary = run_canary(kubectl, *seen, std::chrono::seconds(options.canary_seconds));
  const std::vector<Finding> findings = check_installation(*seen, kubectl.command(), read_at);
  const bool broken = std::ranges::count(findings, Status::fail, &Finding::status) > 0;
  return print_and_exit(options.output == "json" ? as_json(findings, broken) : as_text(findings, broken),
                        broken ? kExitFailed : kExitFine);
}

}  // namespace whichrank::cli
