#include "preflight/report.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/exit_codes.h"

namespace whichrank::preflight {
namespace {

using checks::Check;

double probe_seconds(const Finding& finding) {
  double longest = 0;
  for (const Json& step : json_array(finding.details, {"steps"}))
    longest = std::max(longest, step.value("seconds", 0.0));
  return longest;
}

std::vector<std::string> ids_with(const PreflightReport& report, Status status) {
  std::vector<std::string> ids;
  for (const Finding& finding : report.checks) {
    if (finding.status == status) ids.push_back(finding.id);
  }
  return ids;
}

std::string verdict(const PreflightReport& report) {
  const int code = exit_code(report);
  if (code == kExitJobFault) return "Blocked: the job's set-up is at fault (exit 92).";
  if (code == kExitNodeFault) return "Blocked: the node is at fault (exit 91).";
  const std::vector<std::string> failed = ids_with(report, Status::fail);
  if (!failed.empty())
    return fmt::format("Go, because the mode is observe: {} would have blocked.", join(failed, ", "));
  if (saw_nothing(report)) return "Not checked: no check could see what it needs. The job is not held back.";
  if (ids_with(report, Status::skip).size() == report.checks.size())
    return "Not checked: every check was skipped. The job is not held back.";
  std::string line = fmt::format("Go: {} passed", ids_with(report, Status::pass).size());
  for (const Status status : {Status::warn, Status::unknown}) {
    const std::vector<std::string> ids = ids_with(report, status);
    if (!ids.empty()) line += fmt::format("; {}: {}", to_string(status), join(ids, ", "));
  }
  return line + ".";
}

std::string paint(std::string_view text, Status status, bool colour) {
  constexpr std::array<const char*, 5> kColours = {"32", "33", "1;31", "2", "36"};
  return colour ? fmt::format("\x1b[{}m{}\x1b[0m", kColours.at(static_cast<std::size_t>(status)), text)
                : std::string(text);
}

// Whole sentences if that is possible.
std::string cut_at(const std::string& text, std::string_view boundary, std::size_t limit) {
  if (text.size() <= limit) return text;
  const std::size_t end = text.rfind(boundary, limit - 1);
  return end == std::string::npos ? shorten(text, limit) : std::string(trim(text.substr(0, end + 1)));
}

}  // namespace

PreflightReport judge_all(const Options& options, const checks::Inputs& inputs,
                          const std::vector<std::string>& demoted) {
  PreflightReport report;
  for (const Check& check : checks::all_checks()) {
    if (!options.lists(check)) continue;
    const CheckConfig config = options.config_of(check.id);
    if (config.action == Action::skip) {
      report.checks.push_back({.id = check.id, .status = Status::skip, .summary = "Skipped on request."});
      continue;
    }
    Finding finding = checks::judge(check, inputs, config.thresholds);
    const bool is_demoted = std::ranges::count(demoted, check.id) > 0;
    if (finding.status == Status::fail && (config.action == Action::warn || is_demoted)) {
      finding.status = Status::warn;
      finding.details["demoted_by"] = config.action == Action::warn ? "config" : "operator";
      if (config.action != Action::warn)
        finding.summary += " This check is failing on many nodes at once, so it only warns.";
    }
    finding.blocks = finding.status == Status::fail && options.config.enforce;
    finding.seconds = probe_seconds(finding);
    report.blocked |= finding.blocks;
    report.checks.push_back(std::move(finding));
  }
  return report;
}

PreflightReport unknown_report(const Options& options, const std::string& summary, const std::string& next) {
  PreflightReport report;
  for (const Check& check : checks::all_checks()) {
    if (options.lists(check)) report.checks.push_back({.id = check.id, .summary = printable(summary), .next = next});
  }
  if (report.checks.empty()) return unknown_report({}, summary, next);
  return report;
}

int exit_code(const PreflightReport& report) {
  if (!report.blocked) return kExitGo;
  const bool by_job =
      std::ranges::any_of(report.checks, [](const Finding& f) { return f.blocks && f.fault == Fault::job; });
  return by_job ? kExitJobFault : kExitNodeFault;
}

std::string as_table(const PreflightReport& report, bool colour, std::size_t width) {
  constexpr std::size_t kIndent = 26;
  const std::string margin = "\n" + std::string(kIndent, ' ');
  std::string table;
  const Finding* previous = nullptr;
  for (const Finding& finding : report.checks) {
    const bool repeats =
        previous != nullptr && finding.status == Status::unknown && previous->summary == finding.summary;
    const std::string summary =
        repeats ? "Likewise." : join(wrap(finding.summary, std::max(width, 2 * kIndent) - kIndent), margin);
    table += fmt::format("{} {:<16} {}", paint(fmt::format("{:<8}", to_string(finding.status)), finding.status, colour),
                         finding.id, finding.status == Status::skip ? paint(summary, Status::skip, colour) : summary);
    // Not wrapped, so that its commands can be pasted.
    if (!finding.next.empty() && !repeats) table += margin + "Next: " + finding.next;
    table += "\n";
    previous = &finding;
  }
  Status overall = report.blocked ? Status::fail : Status::pass;
  if (saw_nothing(report)) overall = Status::unknown;
  return table + "\n" + paint(verdict(report), overall, colour) + "\n";
}

std::string as_termination_message(const PreflightReport& report) {
  constexpr std::size_t kLimit = 1024;
  std::vector<Finding> failures;
  std::ranges::copy_if(report.checks, std::back_inserter(failures),
                       [](const Finding& f) { return f.status == Status::fail; });
  if (failures.empty()) {
    const bool one_reason = !report.checks.empty() && std::ranges::all_of(report.checks, [&](const Finding& f) {
      return f.status == Status::unknown && f.summary == report.checks.front().summary;
    });
    return shorten(one_reason ? "Not checked. " + report.checks.front().summary : verdict(report), kLimit - 1) + "\n";
  }
  std::ranges::stable_partition(failures, [](const Finding& finding) { return finding.fault == Fault::job; });

  // Room for the verdict, and for the names of the failures that do not fit.
  const std::string ending = verdict(report) + "\n";
  std::size_t room = kLimit - ending.size() - (failures.size() > 1 ? 16 : 0);
  for (std::size_t i = 1; i < failures.size(); ++i) room -= failures[i].id.size() + 2;
  std::string message;
  std::vector<std::string> left_out;
  for (const Finding& finding : failures) {
    const std::string lead = finding.id + " failed: ";
    const std::string next = "\nNext: " + cut_at(finding.next, "  Also: ", room * 3 / 5) + "\n";
    if (message.empty()) {
      message = lead + cut_at(finding.summary, ". ", room - lead.size() - next.size()) + next;
    } else if (message.size() + lead.size() + finding.summary.size() + next.size() <= room) {
      message += lead + finding.summary + next;
    } else {
      left_out.push_back(finding.id);
    }
  }
  if (!left_out.empty()) message += fmt::format("Also failed: {}.\n", join(left_out, ", "));
  return message + ending;
}

}  // namespace whichrank::preflight
