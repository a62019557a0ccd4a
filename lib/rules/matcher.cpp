#include "lib/rules/matcher.h"

#include <re2/re2.h>

#include <algorithm>
#include <deque>
#include <mutex>

#include "lib/base/text.h"
#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kShortestPart = 4;  // a shorter one would be found in most lines

RE2::Options options() {
  RE2::Options options(RE2::Latin1);  // logs are not always UTF-8
  options.set_log_errors(false);
  options.set_max_mem(256 << 10);  // a flood of odd lines must not grow hundreds of automata
  return options;
}

bool found_in(const RE2& regex, std::string_view text) {
  return regex.Match({text.data(), text.size()}, 0, text.size(), RE2::UNANCHORED, nullptr, 0);
}

std::string_view longest_part_without_digits(std::string_view text) {
  std::string_view longest = text.substr(0, 0);
  for (Cursor cursor(text); !cursor.rest().empty(); cursor.take_while(is_digit)) {
    const std::string_view part = cursor.take_while([](char c) { return !is_digit(c); });
    if (part.size() > longest.size()) longest = part;
  }
  return longest;
}

bool has_digit(const std::string& pattern) { return std::any_of(pattern.begin(), pattern.end(), is_digit); }

}  // namespace

// One rule's regular expressions, compiled when first needed: a run meets few of the rules.
class Matcher::Patterns {
 public:
  explicit Patterns(const Rule& rule) : rule_(rule), sources_(rule.capture) {
    tests_shape = (!rule.regex.empty() || !rule.unless.empty()) && !has_digit(rule.unless) &&
                  std::none_of(rule.regex.begin(), rule.regex.end(), has_digit);
    sources_.insert(sources_.end(), rule.regex.begin(), rule.regex.end());
    for (const std::string& regex : sources_) {
      for (const char* name : {"<rank>", "<local_rank>", "<pid>"}) {
        captures_process = captures_process || regex.find(name) != std::string::npos;
      }
    }
  }

  Result<> check() const {
    const std::pair<const char*, std::vector<std::string>> keys[] = {
        {"regex", rule_.regex}, {"unless", {rule_.unless}}, {"capture", rule_.capture}};
    for (const auto& [key, patterns] : keys) {
      for (const std::string& pattern : patterns) {
        if (const RE2 regex(pattern, options()); !regex.ok())
          return Error{std::string("bad '") + key + "': " + regex.error()};
      }
    }
    return {};
  }

  bool matches(std::string_view message) {
    if (rule_.regex.empty() && rule_.unless.empty()) return true;
    std::call_once(tests_compiled_, [this] {
      static const RE2 group_name(R"(\(\?P<\w+>)");  // names may repeat from one choice to the next
      std::string choices = "(?:" + join(rule_.regex, ")|(?:") + ")";
      RE2::GlobalReplace(&choices, group_name, "(?:");
      if (!rule_.regex.empty()) any_ = std::make_unique<RE2>(choices, options());
      if (!rule_.unless.empty()) unless_ = std::make_unique<RE2>(rule_.unless, options());
    });
    return (!any_ || found_in(*any_, message)) && !(unless_ && found_in(*unless_, message));
  }

  Fields capture(std::string_view message) {
    std::call_once(captures_compiled_, [this] {
      for (const std::string& source : sources_) {
        if (source.find("(?P<") != std::string::npos) captures_.emplace_back(source, options());
      }
    });
    Fields fields = rule_.fields;
    for (const RE2& regex : captures_) {
      std::vector<re2::StringPiece> groups(std::max(regex.NumberOfCapturingGroups(), 0) + 1);
      if (!regex.Match({message.data(), message.size()}, 0, message.size(), RE2::UNANCHORED, groups.data(),
                       static_cast<int>(groups.size()))) {
        continue;
      }
      for (const auto& [name, index] : regex.NamedCapturingGroups()) {
        if (!groups[index].empty()) fields[name].assign(groups[index].data(), groups[index].size());
      }
      break;
    }
    return fields;
  }

  bool captures_process = false;
  bool tests_shape = false;

 private:
  const Rule& rule_;
  std::vector<std::string> sources_;
  std::once_flag tests_compiled_;
  std::once_flag captures_compiled_;
  std::unique_ptr<RE2> any_;
  std::unique_ptr<RE2> unless_;
  std::deque<RE2> captures_;
};

Matcher::Matcher() = default;
Matcher::~Matcher() = default;

Result<std::unique_ptr<Matcher>> Matcher::compile(const std::vector<Rule>& rules) {
  std::unique_ptr<Matcher> matcher(new Matcher);
  std::map<std::string_view, std::vector<std::uint32_t>> users;
  for (const Rule& rule : rules) {
    for (const std::string& text : rule.text) users[text].push_back(matcher->patterns_.size());
    matcher->patterns_.push_back(std::make_unique<Patterns>(rule));
  }
  std::map<std::string_view, std::vector<Text>> by_part;
  for (auto& [text, indices] : users) {
    std::string_view part = longest_part_without_digits(text);
    if (part.size() < kShortestPart) {
      part = text;
      matcher->parts_lack_digits_ = false;
    }
    const auto part_end = static_cast<std::uint32_t>(part.data() - text.data() + part.size());
    by_part[part].push_back({text, part_end, part.size() == text.size(), std::move(indices)});
  }
  std::vector<std::string> parts;
  for (auto& [part, texts] : by_part) {
    parts.emplace_back(part);
    matcher->texts_.push_back(std::move(texts));
  }
  auto literals = Literals::compile(parts);
  if (!literals) return literals.error();

  matcher->parts_ = std::move(*literals);

  return matcher;
}

bool Matcher::matches(std::size_t rule, std::string_view message) const { return patterns_[rule]->matches(message); }
Fields Matcher::capture(std::size_t rule, std::string_view message) const { return patterns_[rule]->capture(message); }
bool Matcher::tests_shape(std::size_t rule) const { return patterns_[rule]->tests_shape; }
bool Matcher::captures_process(std::size_t rule) const { return patterns_[rule]->captures_process; }

Result<> check_rule(const Rule& rule) {
  Matcher::Patterns patterns(rule);
  if (auto checked = patterns.check(); !checked) return checked;
  for (const std::string& example : rule.examples) {
    const auto is_in_example = [&](const std::string& text) { return example.find(text) != std::string::npos; };
    if (std::none_of(rule.text.begin(), rule.text.end(), is_in_example) ||
        !patterns.matches(example.substr(0, example.find('\n')))) {
      return Error{"the rule does not match its example '" + shorten(example, 80) + "'"};
    }
  }
  return {};
}

}  // namespace whichrank::diagnosis
