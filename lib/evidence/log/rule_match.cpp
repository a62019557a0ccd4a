#include "lib/evidence/log/rule_match.h"

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/mask.h"
#include "lib/rules/field_names.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kLongestWord = 16;
constexpr std::size_t kLongestGroup = 64;

// The part around the rule's text, since a message may follow a screenful of progress bar.
std::string excerpt(const Message& message, const MaskedLine& masked) {
  constexpr std::size_t kLead = 140;
  constexpr std::size_t kLongestLead = 2048;
  if (message.anchor <= kLead) return masked.quote(message.text, kMaxQuote);
  const std::size_t start = message.anchor - std::min(message.anchor, kLongestLead);
  const std::string lead = printable(masked.part(start, message.anchor - start));
  const std::size_t space = lead.find(' ', lead.size() - std::min(lead.size(), kLead / 2));
  const std::string kept = "..." + (space == std::string::npos ? " " : lead.substr(space));
  return kept + masked.quote(message.text.substr(message.anchor), kMaxQuote - kept.size());
}

// The first sentence of a message that tells its reader what to do, other than to read or report something.
std::string_view remedy_in(std::string_view text) {
  const auto starts_with_any = [](std::string_view sentence, std::initializer_list<std::string_view> starts) {
    return std::any_of(starts.begin(), starts.end(), [&](auto start) { return sentence.starts_with(start); });
  };
  for (std::size_t stop = text.find(". "); stop != std::string_view::npos; stop = text.find(". ")) {
    text.remove_prefix(stop + 2);
    const bool advises = starts_with_any(text, {"Try ", "Please ", "Consider ", "Decrease ", "Increase ", "Reduce ",
                                                "Set ", "Use ", "Make sure ", "You can ", "You may need "});
    const std::string_view sentence = text.substr(0, text.find(". "));
    const bool refers =
        contains(sentence, "http") || starts_with_any(text, {"Please see", "Please report", "Please look"});
    if (advises && !refers) return sentence.substr(0, sentence.find_last_not_of(". ") + 1);
  }
  return {};
}

}  // namespace

Fields& RuleMatch::fields() {
  if (!captured) captured = matcher.capture(message.rule, message.text);
  return *captured;
}

std::optional<int> RuleMatch::take_number(const char* name) {
  const auto field = fields().extract(name);
  return field ? Cursor(field.mapped()).number() : std::nullopt;
}

void RuleMatch::adopt_named_process() {
  Origin named{.rank = take_number("rank"),
               .local_rank = take_number("local_rank"),
               .pid = take_number("pid"),
               .clock = origin.clock,
               .later_replica = origin.later_replica};
  if (named.rank > kMaxRank) named.rank.reset();
  if (named.local_rank > kMaxRank) named.local_rank.reset();
  if (named.pid == 0) named.pid.reset();
  if (const auto host = fields().extract("host")) named.host = captured_host = quote(host.mapped(), kMaxField);
  if (named.rank || named.local_rank || named.pid) origin = named;
}

std::uint64_t RuleMatch::process_key() const {
  std::uint64_t key = stable_hash(origin.host);
  const auto mix = [&](std::optional<int> part) { key = (key ^ (key >> 29)) * 0x9E3779B97F4A7C15 + part.value_or(-1); };
  mix(line.task);
  mix(origin.pid);
  if (!origin.pid) mix(origin.local_rank);
  mix(origin.worker);
  mix(origin.rank);
  if (!origin.rank) mix(origin.group_rank);
  return key;
}

Observation RuleMatch::observe(bool quoted) {
  const MaskedLine masked(message.text);
  Observation seen{.weight = rule->fails() ? rule->weight : 0,
                   .source = source,
                   .line = line.number,
                   .text = quoted ? excerpt(message, masked) : "",
                   .rank = origin.rank,
                   .local_rank = origin.local_rank,
                   .pid = origin.pid,
                   .host = std::string(origin.host.substr(0, kMaxField)),
                   .order = order,
                   .time = parse_stamp(line.stamp()),
                   .clock = parse_clock(origin.clock),
                   .uncaught = uncaught,
                   .handled = handled};
  for (const auto& [name, value] : fields()) {
    const bool is_word = value.size() <= kLongestWord && std::all_of(value.begin(), value.end(), is_host_character);
    if (is_word && !quoted) {
      seen.fields[name] = value;  // a flood's lines are not searched for the sake of a number or a name
    } else if (quoted || name != field::kDetail) {
      seen.fields[name] = masked.quote(value, kMaxField);
    }
  }
  seen.fields.insert(context.begin(), context.end());
  if (!origin.group.empty()) seen.fields["group"] = origin.group.substr(0, kLongestGroup);
  if (origin.group_rank && origin.group_rank != origin.rank)
    seen.fields["group_rank"] = std::to_string(*origin.group_rank);
  if (origin.later_replica) seen.fields.erase(field::kWorker);
  if (origin.worker) seen.fields.emplace(field::kWorker, std::to_string(*origin.worker));
  if (!origin.framework.empty()) seen.fields.emplace(field::kFramework, origin.framework);
  if (!quoted) {
    seen.fields.erase(field::kCode);
    return seen;
  }
  const std::string_view words = message.text.substr(message.anchor);
  if (rule->fact != Fact::exception && contains(rule->says, "{detail}"))
    seen.fields.emplace(field::kDetail, masked.quote(words, kMaxField));
  if (const std::string_view remedy = rule->fails() ? remedy_in(words) : ""; !remedy.empty())
    seen.fields[field::kRemedy] = masked.quote(remedy, kMaxField);
  return seen;
}

}  // namespace whichrank::diagnosis
