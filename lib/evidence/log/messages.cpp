#include "lib/evidence/log/messages.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

// Tracebacks quote the program, whose strings may be any message.
bool is_source_code(std::string_view before) {
  const std::string_view near = before.substr(before.size() - std::min<std::size_t>(before.size(), 48));
  const std::size_t raise = near.find("raise ");
  return (raise != std::string_view::npos && near.substr(0, raise).ends_with("  ")) || contains(before, "│ ");
}

// Settings, scripts and traces of a shell hold lists of messages to look out for.
bool is_listed(std::string_view before, std::string_view words) {
  constexpr std::size_t kLongestItem = 64;
  if (trim(before) == "-") return true;
  const std::size_t quote = before.find_last_of("'\"");
  if (quote == std::string_view::npos || before.size() - quote > kLongestItem / 2) return false;
  const std::string_view lead = before.substr(0, quote);
  const bool opens_item = lead.ends_with('[') || lead.ends_with("', ") || lead.ends_with("\", ") ||
                          lead.ends_with("if ") || contains(lead, "grep ") || trim(lead) == "-";
  // A traceback's frame and a launcher's command line end in quotes too, but the message is not inside those.
  return opens_item && contains(words.substr(0, kLongestItem), before.substr(quote, 1));
}

bool is_not_meant(const Rule& rule, const Origin& origin, std::string_view before, std::string_view words) {
  if (!rule.fails() && !rule.is(Trait::last_words)) return false;
  return (origin.chatter && !rule.is(Trait::any_level)) || is_source_code(before) || is_listed(before, words);
}

}  // namespace

MessageFinder::MessageFinder(const Catalogue& catalogue)
    : catalogue_(catalogue), scanner_(catalogue.matcher().parts(), catalogue.matcher().parts_lack_digits()) {}

const std::vector<Message>& MessageFinder::find(const Batch& batch) {
  messages_.clear();
  std::size_t line = 0;
  std::size_t begin = 0;     // of the message that the candidates are in
  std::size_t searched = 0;  // for the start of another message, up to here
  for (const Hit& hit : scanner_.scan(batch)) {
    for (const Matcher::Text& text : catalogue_.matcher().texts_with(hit)) {
      if (hit.end < text.part_end) continue;
      const std::uint32_t start = hit.end - text.part_end;
      if (!text.is_whole_part && !batch.text().substr(start).starts_with(text.text)) continue;
      if (const std::size_t at = batch.line_before(hit.end, line); at != line || candidates_.empty()) {
        choose(batch, line, begin, batch.lines()[line].end);
        line = at;
        begin = batch.lines()[line].begin;
      } else if (start > searched) {
        const std::size_t next = find_message_start(batch.text().substr(searched, start - searched));
        if (next != std::string_view::npos) {
          choose(batch, line, begin, searched + next);
          begin = searched + next;
        }
      }
      searched = hit.end;
      if (start < begin) continue;
      for (const std::uint32_t rule : text.rules) candidates_.push_back({rule, start});
    }
  }
  if (!candidates_.empty()) choose(batch, line, begin, batch.lines()[line].end);
  return messages_;
}

bool MessageFinder::matches(std::size_t rule, std::string_view text) {
  if (!catalogue_.matcher().tests_shape(rule)) return catalogue_.matcher().matches(rule, text);
  const std::uint64_t key = (shape_of(text) + rule * 0x9E3779B97F4A7C15) | 1;
  std::uint64_t& answer = answers_[(key >> 32) % answers_.size()];
  if ((answer | 1) != key) answer = catalogue_.matcher().matches(rule, text) ? key : key - 1;
  return (answer & 1) != 0;
}

// The first rule of the catalogue that matches.
void MessageFinder::choose(const Batch& batch, std::size_t line, std::size_t begin, std::size_t end) {
  std::sort(candidates_.begin(), candidates_.end());
  const std::string_view text = batch.text().substr(begin, end - begin);
  for (std::size_t i = 0; i < candidates_.size(); ++i) {
    const auto [rule, start] = candidates_[i];
    if ((i > 0 && candidates_[i - 1].rule == rule) || !matches(rule, text)) continue;
    const std::string_view before = text.substr(0, start - begin);
    const Origin origin = parse_origin(before);
    if (is_not_meant(catalogue_.rules()[rule], origin, before, text.substr(before.size()))) continue;
    messages_.push_back({rule, line, text, before.size(), origin});
    break;
  }
  candidates_.clear();
}

}  // namespace whichrank::diagnosis
