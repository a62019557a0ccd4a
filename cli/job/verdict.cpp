#include "cli/job/verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/job/own_verdict.h"
#include "cli/job/published.h"
#include "lib/base/text.h"
#include "lib/jobs/attempts.h"
#include "lib/judge/precedence.h"
#include "lib/judge/status.h"

namespace whichrank::cli {
namespace {

// Why the Diagnosis is the better verdict; "" if it is not.
std::string advantage(const diagnosis::Catalogue& catalogue, const JobRecord& record, const Verdict& theirs,
                      const OwnVerdict& own) {
  if (record.pods.empty()) return "the pods are gone";
  if (!own.verdict.failed()) return "the present pods' logs show no failure";
  const Json& status = json_at(record.diagnosis, {"status"});
  const std::string name = json_string(record.diagnosis, {"metadata", "name"});
  const auto is_judged = [&](const Json& pod) { return jobs::pod_of(pod).verdict_label == name; };
  const bool is_of_others = std::ranges::none_of(record.pods, is_judged) && theirs.failed_at > own.verdict.failed_at;
  if (is_of_others) return "it is of a later failure than the present pods'";
  const judge::Precedence precedence = judge::precedence_of(catalogue, theirs, own.verdict, own.was_stopped);
  const bool is_of_these = std::ranges::any_of(record.pods, is_judged) || theirs.kind != VerdictKind::failure;
  if (is_of_these && precedence.choice != judge::Precedence::Choice::replace) return std::string(precedence.why);
  if (json_int(status, {"pods"}) > std::ssize(record.pods)) return "some of the pods are gone";
  if (!own.problems.empty()) return "some logs could not be read";
  const auto is_beyond_logs = [](const Evidence& item) { return item.line == 0 && !item.source.starts_with("pod/"); };
  if (std::ranges::any_of(theirs.evidence, is_beyond_logs)) return "it rests on dumps or reports that logs do not hold";
  const auto confirmed = [](const Verdict& v) {
    return std::ranges::count(v.causes, CauseStatus::confirmed, &Cause::status);
  };
  if (confirmed(theirs) > confirmed(own.verdict)) return "it confirms a cause that the logs do not";
  if (own.verdict.culprits.empty() && !theirs.culprits.empty()) return "it names a culprit that the logs do not";
  return "";
}

// What the operator or a sidecar said, if that is the better verdict. Otherwise it becomes a note.
std::optional<Verdict> published_verdict(const diagnosis::Catalogue& catalogue, const JobRecord& record,
                                         OwnVerdict& own, bool quote) {
  const auto adopted = [&](Verdict verdict, const std::string& note) {
    if (!quote) remove_quotes(verdict);
    verdict.notes.push_back(note);
    return verdict;
  };
  // An independent pod that was named shares no verdict with the others.
  std::vector<const Json*> pods;
  for (const Json& pod : record.pods) {
    if (!own.is_of_asked_pod || json_string(pod, {"metadata", "name"}) == record.asked_pod) pods.push_back(&pod);
  }
  const bool is_of_other_pod =
      own.is_of_asked_pod && !json_bool(record.diagnosis, {"status", "withdrawn"}) &&
      jobs::pod_of(*pods.front()).verdict_label != json_string(record.diagnosis, {"metadata", "name"});
  if (!record.diagnosis.is_null() && !is_of_other_pod) {
    const Verdict theirs = verdict_from_json(json_at(record.diagnosis, {"status"}));
    const std::string called =
        printable(fmt::format("Diagnosis {} of {}", json_string(record.diagnosis, {"metadata", "name"}),
                              json_string(record.diagnosis, {"status", "published"})));
    if (json_bool(record.diagnosis, {"status", "withdrawn"})) {
      const std::string note = fmt::format("{} ({}) was withdrawn: the job went on.", called, theirs.reason);
      if (record.pods.empty()) return Verdict{.summary = "No failure is known. The pods are gone.", .notes = {note}};
      own.verdict.notes.push_back(note);
    } else if (const std::string why = advantage(catalogue, record, theirs, own); !why.empty()) {
      return adopted(theirs, fmt::format("This is the operator's {}, used because {}.", called, why));
    } else {
      own.verdict.notes.push_back(fmt::format("The operator's {} says {}.", called, theirs.reason));
    }
  }
  if (own.verdict.failed()) return std::nullopt;
  for (const Json* pod : pods) {
    if (jobs::is_left_behind(jobs::pod_of(*pod), epoch_in(record.diagnosis))) continue;
    if (auto verdict = verdict_in_annotation(*pod, newest_map(record))) {
      return adopted(*std::move(verdict), "This is a pod's annotation, used because the logs show no failure.");
    }
  }
  return std::nullopt;
}

// Empty if something shows that a job with no failure is well. The operator sees counters and stacks, and logs do not.
std::string what_is_missing(const JobRecord& record, const OwnVerdict& own, const JudgeOptions& options) {
  if (own.missing.empty()) return "";
  if (!own.saw_output) return "No pod has started the job yet.";
  if (options.logs_only) return own.missing;
  const std::string state = newest_map(record).state;
  const bool is_well =
      state == to_string(judge::JobState::Word::moving) || state == to_string(judge::JobState::Word::idle);
  return is_well ? "" : own.missing;
}

}  // namespace

Result<JobVerdict> judge_job(const diagnosis::Catalogue& catalogue, const JobRecord& record, const LogSource& logs,
                             const JudgeOptions& options) {
  if (record.pods.empty() && options.logs_only)
    return Error{"the job's pods are gone; without --logs-only, its Diagnosis is shown"};
  OwnVerdict own = judge_pods(catalogue, record, logs, options);
  bool is_unknown = false;
  std::optional<Verdict> verdict =
      options.logs_only ? std::nullopt : published_verdict(catalogue, record, own, options.quote);
  if (!verdict) {
    if (!own.verdict.failed() && !own.saw_output && !own.problems.empty())
      return Error{"cannot read " + own.problems[0]};
    verdict = std::move(own.verdict);
    const std::string missing = verdict->failed() ? "" : what_is_missing(record, own, options);
    is_unknown = !missing.empty();
    if (is_unknown) verdict->summary += " Whether the job is well is unknown. " + missing;
  }
  if (!own.problems.empty()) {
    verdict->notes.push_back(fmt::format("The logs of {} of {} pods were not read in full, such as {}",
                                         own.problems.size(), record.pods.size(), own.problems.front()));
  }
  for (const std::string& note : record.notes) verdict->notes.push_back(printable(note));
  return JobVerdict{*std::move(verdict), is_unknown};
}

}  // namespace whichrank::cli
