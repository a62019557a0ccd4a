#include "lib/jobs/verdict_summary.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <map>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr std::size_t kMaxAnnotationLines = 24;
constexpr std::size_t kMaxFieldBytes = 700;

std::string bounded(std::string_view text) { return shorten(printable(text), kMaxFieldBytes); }

// Users' rules name reasons too, and a label's value is restricted.
std::string label_safe(std::string reason) {
  std::erase_if(reason, [](unsigned char c) { return std::isalnum(c) == 0; });
  return reason.empty() ? reasons::kUnrecognized : reason.substr(0, 63);
}

}  // namespace

bool VerdictSummary::blames(const std::string& pod) const {
  return std::find(culprit_pods.begin(), culprit_pods.end(), pod) != culprit_pods.end();
}

VerdictSummary summary_of(const Verdict& verdict) {
  VerdictSummary summary{.reason = label_safe(bounded(verdict.reason)),
                         .is_neutral = heading_of(verdict) != verdict.reason,
                         .kind = verdict.kind,
                         .owner = verdict.owner,
                         .certainty = verdict.certainty,
                         .sentence = bounded(verdict.summary),
                         .next = bounded(verdict.next),
                         .waiting_code = bounded(verdict.waiting_code)};
  summary.dedup_key = summary.reason;
  for (const Culprit& culprit : verdict.culprits) {
    const std::string pod = bounded(culprit.pod);
    if (!pod.empty() && !summary.blames(pod)) summary.culprit_pods.push_back(pod);
  }
  summary.dedup_key += " " + join(summary.culprit_pods, " ");
  for (const Cause& cause : verdict.causes) {
    if (cause.status == CauseStatus::ruled_out) {
      summary.ruled_out.push_back(bounded(cause.id));
    } else if (summary.cause.empty()) {
      summary.cause = fmt::format("{} cause: {}. {}", cause.status == CauseStatus::confirmed ? "Confirmed" : "Possible",
                                  bounded(cause.id), bounded(cause.why));
      if (summary.next.empty()) summary.next = bounded(cause.next);
    }
  }
  if (!verdict.culprits.empty()) summary.culprit_node = verdict.culprits.front().node;
  return summary;
}

std::string annotation_text(std::string_view text) {
  std::vector<std::string> lines;
  for (const std::string& line : split(text, '\n')) {
    for (std::string& piece : wrap(printable(line), kAnnotationWidth)) lines.push_back(std::move(piece));
  }
  lines.resize(std::min(lines.size(), kMaxAnnotationLines));
  return join(lines, "\n");
}

std::string diagnosis_annotation(const VerdictSummary& summary, const std::string& pod) {
  if (summary.is_neutral) return annotation_text(fmt::format("{}: {}\nNo alarm yet.", kPauseHeading, summary.sentence));
  std::string role;
  if (!pod.empty() && !summary.culprit_pods.empty()) {
    role = summary.blames(pod) ? "look at this pod. " : "the trouble began in another pod. ";
  }
  std::string text = fmt::format("{}: {}{}\n", summary.reason, role, summary.sentence);
  if (!summary.waiting_code.empty()) text += "Waiting at " + summary.waiting_code + ".\n";
  if (summary.kind == VerdictKind::pause) text += "No alarm yet.\n";
  text += summary.cause + "\n";
  if (!summary.ruled_out.empty()) text += "Ruled out: " + join(summary.ruled_out, ", ") + ".\n";
  if (!summary.next.empty()) text += "Next: " + summary.next;
  return annotation_text(text);
}

std::string event_message(const VerdictSummary& summary) {
  std::string text = summary.sentence;
  if (!summary.waiting_code.empty()) text += " Waiting at " + summary.waiting_code + ".";
  return summary.next.empty() ? text : text + " Next: " + summary.next;
}

std::string condition_type(const VerdictSummary& summary, const std::string& pod) {
  if (summary.kind == VerdictKind::pause) return "";
  if (summary.owner == Owner::code)
    return summary.certainty.proof() == Proof::uncaught_exception ? names::kCodeFault : "";
  if (summary.certainty == Certainty::unknown) return "";
  if (summary.owner == Owner::fabric) return names::kFabricFault;
  if (summary.owner == Owner::node) return summary.blames(pod) ? names::kNodeFault : "";
  return "";
}

std::string preflight_annotation(const PreflightReport& report) {
  std::string text = report.blocked ? "Blocked.\n" : "Go.\n";
  if (saw_nothing(report)) text = "Not checked.\n";
  std::map<Status, std::vector<std::string>> quiet;
  for (const Status status : {Status::fail, Status::warn, Status::unknown, Status::pass, Status::skip}) {
    for (const Finding& finding : report.checks) {
      if (finding.status != status) continue;
      if (status == Status::pass || status == Status::skip) {
        quiet[status].push_back(finding.id);
        continue;
      }
      text += fmt::format("{} {}: {}\n", to_string(status), finding.id, shorten(finding.summary, 500));
      if (status != Status::unknown && !finding.next.empty()) text += "Next: " + shorten(finding.next, 500) + "\n";
    }
  }
  for (const auto& [status, ids] : quiet) text += fmt::format("{}: {}\n", to_string(status), join(ids, ", "));
  return annotation_text(text);
}

}  // namespace whichrank::jobs
