#include "cli/job/published.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

std::string text_at(const Json& json, std::string_view key, std::string_view fallback = "") {
  return printable(json_string(json, {key}, fallback));
}

std::vector<std::string> texts_at(const Json& json, std::string_view key) {
  std::vector<std::string> texts;
  for (const Json& text : json_array(json, {key})) texts.push_back(printable(json_string(text, {})));
  return texts;
}

std::optional<int> rank_of(const Json& json) {
  const std::int64_t rank = json_int(json, {"rank"}, -1);
  return rank >= 0 && rank <= kMaxRank ? std::optional<int>(rank) : std::nullopt;
}

std::optional<double> time_at(const Json& json, std::string_view key) {
  const Json& time = json_at(json, {key});
  return time.is_number() ? std::optional(time.get<double>()) : std::nullopt;
}

}  // namespace

Verdict verdict_in_diagnosis(const Json& diagnosis) {
  const Json& status = json_at(diagnosis, {"status"});
  Verdict verdict{.reason = text_at(status, "reason", "Unrecognized"),
                  .owner = text_at(status, "owner", "unknown"),
                  .certainty = text_at(status, "certainty", "unknown"),
                  .summary = text_at(status, "summary"),
                  .next = text_at(status, "next"),
                  .notes = texts_at(status, "notes"),
                  .waiting_ranks = text_at(status, "waiting_ranks"),
                  .waiting_count = static_cast<int>(json_int(status, {"waiting_count"})),
                  .waiting_code = text_at(status, "waiting_code"),
                  .culprit_last_lines = texts_at(status, "culprit_last_lines"),
                  .failed_at = time_at(status, "failed_at")};
  if (json_at(status, {"last_step"}).is_number()) verdict.last_step = json_int(status, {"last_step"});
  verdict.waiting = RankSet::parse(verdict.waiting_ranks);
  verdict.world_size = verdict.waiting.at(verdict.waiting.size() - 1).value_or(-1) + 1;
  for (const Json& culprit : json_array(status, {"culprits"})) {
    verdict.culprits.push_back({rank_of(culprit), text_at(culprit, "pod"), text_at(culprit, "node")});
    verdict.world_size = std::max(verdict.world_size, rank_of(culprit).value_or(-1) + 1);
  }
  for (const Json& cause : json_array(status, {"causes"})) {
    verdict.causes.push_back(
        {text_at(cause, "id"), text_at(cause, "status"), text_at(cause, "why"), text_at(cause, "next")});
  }
  for (const Json& item : json_array(status, {"evidence"})) {
    verdict.evidence.push_back({text_at(item, "source"), json_int(item, {"line"}), text_at(item, "text"),
                                json_int(item, {"count"}, 1), text_at(item, "pod"), rank_of(item),
                                time_at(item, "time")});
  }
  return verdict;
}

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
  verdict.culprit_last_lines.clear();
  verdict.notes.clear();
}

}  // namespace whichrank::cli
