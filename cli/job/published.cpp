#include "cli/job/published.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {

std::optional<Verdict> verdict_in_annotation(const Json& pod) {
  const std::string annotation = json_string(pod, {"metadata", "annotations", names::kDiagnosisAnnotation});
  std::string text = printable(join(split(annotation, '\n'), " "));
  const std::size_t colon = text.find(": ");
  if (colon == std::string::npos || text.find(' ') < colon) return std::nullopt;
  Verdict verdict{.reason = text.substr(0, colon)};
  if (const std::size_t next = text.rfind(" Next: "); next != std::string::npos && next > colon + 1) {
    verdict.next = text.substr(next + std::string_view(" Next: ").size());
    text.erase(next);
  }
  verdict.summary = "Pod " + printable(json_string(pod, {"metadata", "name"})) + " says" + text.substr(colon);
  return verdict;
}

void remove_quotes(Verdict& verdict) {
  verdict.summary =
      verdict.culprits.empty() ? "No rank is singled out." : "It began at " + to_text(verdict.culprits[0]) + ".";
  verdict.evidence.clear();
  verdict.stacks.clear();
  verdict.culprit_last_lines.clear();
  verdict.notes.clear();
}

}  // namespace whichrank::cli
