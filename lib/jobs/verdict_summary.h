#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/finding.h"
#include "lib/model/verdict.h"

namespace whichrank::jobs {

// `kubectl describe` cuts an annotation's lines at 138 bytes.
inline constexpr std::size_t kAnnotationWidth = 130;

inline constexpr const char* kNoReportYet = "No report yet. If this stays, see the whichrank-preflight container.";

// The part of a verdict that goes on pods.
struct VerdictSummary {
  std::string reason;
  bool is_neutral = false;  // a pause that may be harmless
  VerdictKind kind = VerdictKind::failure;
  Owner owner = Owner::unknown;
  Certainty certainty = Certainty::unknown;
  std::string sentence;  // the verdict's summary
  std::string cause;     // the likeliest, as a sentence
  std::string next;
  std::string waiting_code;
  std::string dedup_key;  // equal for verdicts that blame the same pods for the same thing
  std::vector<std::string> ruled_out;
  std::vector<std::string> culprit_pods;
  std::string culprit_node;  // the first

  bool operator==(const VerdictSummary&) const = default;
  bool blames(const std::string& pod) const;
};

VerdictSummary summary_of(const Verdict& verdict);

std::string diagnosis_annotation(const VerdictSummary& summary, const std::string& pod);
std::string event_message(const VerdictSummary& summary);

// The type of the condition that `pod` gets, or "". Only a culprit is said to be on a faulty node.
// CodeFault fails a Job for good, so it takes proof that a container died of an uncaught exception.
std::string condition_type(const VerdictSummary& summary, const std::string& pod);

std::string preflight_annotation(const PreflightReport& report);

// Text of any origin, fit for an annotation.
std::string annotation_text(std::string_view text);

}  // namespace whichrank::jobs
