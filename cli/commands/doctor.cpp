#include <fmt/core.h>

#include "cli/cluster/canary.h"
#include "cli/cluster/installation.h"
#include "cli/commands/commands.h"
#include "lib/base/clock.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

// The ids of the checks that gave this status.
std::string checks_in(const std::vector<Finding>& findings, Status status) {
  std::vector<std::string> ids;
  for (const Finding& finding : findings) {
    if (finding.status == status) ids.push_back(finding.id);
  }
  return join(ids, ", ");
}

struct Conclusion {
  int exit_code;
  std::string sentence;
};

Conclusion conclusion_of(const std::vector<Finding>& findings) {
  if (!checks_in(findings, Status::fail).empty()) return {kExitFailed, "The installation is broken."};
  if (const std::string unknown = checks_in(findings, Status::unknown); !unknown.empty())
    return {kExitBadInput, "Nothing that was seen is broken, but these could not be checked: " + unknown + "."};
  // Unless something has failed, only the user's own flag skips a check.
  if (const std::string skipped = checks_in(findings, Status::skip); !skipped.empty())
    return {kExitFine, "Nothing that was checked is broken. Skipped: " + skipped + "."};
  return {kExitFine, "The installation works."};
}

std::string as_json(const std::vector<Finding>& findings, const Conclusion& conclusion) {
  Json checks = Json::array();
  for (const Finding& finding : findings) {
    checks.push_back({{"id", finding.id},
                      {"status", to_string(finding.status)},
                      {"summary", finding.summary},
                      {"next", finding.next}});
  }
  return dump_json({{"schema", 1},
                    {"broken", conclusion.exit_code == kExitFailed},
                    {"summary", conclusion.sentence},
                    {"checks", checks}},
                   2) +
         "\n";
}

std::string as_text(const std::vector<Finding>& findings, const Conclusion& conclusion) {
  std::string text;
  for (const Finding& finding : findings) {
    text += fmt::format("{:<9}{:<12}{}\n", to_string(finding.status), finding.id, finding.summary);
    if (!finding.next.empty()) text += fmt::format("{:<21}Next: {}\n", "", finding.next);
  }
  return text + "\n" + conclusion.sentence + "\n";
}

}  // namespace

Result<int> doctor(const Kubectl& kubectl, const ReportOptions& options) {
  Result<Installation> seen = read_installation(kubectl);
  if (!seen) return seen.error();
  const WallTime read_at = wall_now();
  if (options.canary_seconds > 0)
    seen->canary = run_canary(kubectl, *seen, std::chrono::seconds(options.canary_seconds));
  const std::vector<Finding> findings = check_installation(*seen, kubectl.command(), read_at);
  const Conclusion conclusion = conclusion_of(findings);
  return print_and_exit(options.output == "json" ? as_json(findings, conclusion) : as_text(findings, conclusion),
                        conclusion.exit_code);
}

}  // namespace whichrank::cli
