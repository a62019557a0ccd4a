#include "operator/publish/fault_signature.h"

#include <fmt/core.h>
#include <re2/re2.h>

#include <algorithm>
#include <cctype>
#include <set>

#include "lib/base/text.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kLongestQuote = 120;  // a termination message's digest may hold no more of a line

std::string without_names(std::string_view text, const std::set<std::string_view>& names) {
  const auto is_in_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '-' || c == '.'; };
  std::string rest;
  while (!text.empty()) {
    std::string_view word = text.substr(0, std::ranges::find_if_not(text, is_in_name) - text.begin());
    while (word.ends_with('.')) word.remove_suffix(1);
    if (word.empty()) word = text.substr(0, 1);
    if (!names.contains(word)) rest += word;
    text.remove_prefix(word.size());
  }
  return rest;
}

// The sentence of these two reasons leaves out the program's own words, which tell one error from another.
std::string quote_of(const Verdict& verdict) {
  if (verdict.reason == "ApplicationError" && !verdict.evidence.empty()) return verdict.evidence.front().text;
  const bool has_lines = verdict.reason == reasons::kUnrecognized && !verdict.culprit_last_lines.empty();
  return has_lines ? verdict.culprit_last_lines.back() : "";
}

}  // namespace

std::string fault_signature(const jobs::JobRef& job, const Verdict& verdict, Pods pods) {
  // Line numbers, exit codes and signals stay.
  static const RE2 amounts(
      R"(\b[Rr]anks? \d[\d, -]*|#\d+|\bstep \d+|\d+\.\d+|\d\d:\d\d(?::\d\d)?|\b\d+ (?:s|ms|min|minutes?|ranks?|pods?)\b)");
  static const RE2 numbers(R"(0x[[:xdigit:]]+|\d+)");

  std::set<std::string_view> names;
  for (const judge::PodEvidence& pod : pods) names.insert({pod.pod->state.pod, pod.pod->state.node});
  std::string sentence = without_names(verdict.summary, names);
  RE2::GlobalReplace(&sentence, amounts, "");
  std::string quote = without_names(quote_of(verdict), names);
  RE2::GlobalReplace(&quote, numbers, "");

  std::vector<std::string> parts{job.key,
                                 verdict.reason,
                                 std::string(to_string(verdict.owner)),
                                 verdict.kind == VerdictKind::failure ? "failure" : "stall",
                                 sentence,
                                 quote.substr(0, kLongestQuote)};
  const auto is_open = [](const Cause& cause) { return cause.status != CauseStatus::ruled_out; };
  if (const auto cause = std::ranges::find_if(verdict.causes, is_open); cause != verdict.causes.end())
    parts.push_back(cause->id);
  if (verdict.owner == Owner::node || verdict.owner == Owner::fabric) {
    for (const Culprit& culprit : verdict.culprits) parts.push_back(culprit.node);
  }
  return fmt::format("{:016x}", stable_hash(join(parts, "\n")));
}

}  // namespace whichrank::op
