#include "cli/job/published.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {

TimedMap newest_map(const JobRecord& record) {
  TimedMap newest;
  for (const Json& pod : record.pods) {
    const std::string text = json_string(pod, {"metadata", "annotations", names::kRanksAnnotation});
    if (text.empty()) continue;
    if (TimedMap map = timed_map_from_json(parse_json(text).value_or({})); map.at > newest.at) newest = std::move(map);
  }
  return as_of(std::move(newest), record.taken_at);
}

std::optional<Verdict> verdict_in_annotation(const Json& pod, const TimedMap& map) {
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
  verdict.may_be_harmless = verdict.reason == kPauseHeading;
  if (verdict.may_be_harmless) verdict.reason = reasons::kCollectiveStalled;
  if (map.state == "paused" || verdict.may_be_harmless) verdict.kind = VerdictKind::pause;
  for (const RankGroup& group : map.groups) {
    if (group.state != (verdict.may_be_harmless ? RankGroup::State::late : RankGroup::State::stuck)) continue;
    for (const int rank : group.ranks.ranks()) verdict.culprits.push_back({.rank = rank});
  }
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
