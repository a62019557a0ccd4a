#pragma once

#include <gmock/gmock.h>

#include "lib/model/finding.h"
#include "tests/support/shell.h"

namespace whichrank::preflight {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

// One run of the program, with its JSON report.
struct Preflight : test::Outcome {
  explicit Preflight(const std::string& flags, const std::string& variables = "")
      : Outcome(test::shell(variables + " whichrank-preflight --output json " + flags)) {
    if (const Result<Json> json = parse_json(out)) report = *report_from_json(*json);
  }

  const Finding& operator[](const std::string& id) const {
    return report.checks.at(std::ranges::find(report.checks, id, &Finding::id) - report.checks.begin());
  }

  // "fail: The summary. Next: The step."
  std::string said(const std::string& id) const {
    const Finding& finding = (*this)[id];
    return std::string(to_string(finding.status)) + ": " + finding.summary + " Next: " + finding.next;
  }

  PreflightReport report;
};

inline auto Says(const std::string& status, const std::string& words = "") {
  return testing::AllOf(StartsWith(status + ":"), HasSubstr(words));
}

}  // namespace whichrank::preflight
