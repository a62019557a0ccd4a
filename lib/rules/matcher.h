#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include "lib/rules/literals.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

// The rules in two stages: their texts find the few lines that matter, and only those meet a regular expression.
// A rule is named by its index in the catalogue.
class Matcher {
 public:
  // A text is searched for by its longest part without digits, which suits ShapeScanner.
  struct Text {
    std::string_view text;
    std::uint32_t part_end = 0;
    bool is_whole_part = true;
    std::vector<std::uint32_t> rules;
  };

  // `rules` must outlive the result.
  static Result<std::unique_ptr<Matcher>> compile(const std::vector<Rule>& rules);
  ~Matcher();

  const Literals& parts() const { return parts_; }
  bool parts_lack_digits() const { return parts_lack_digits_; }
  const std::vector<Text>& texts_with(const Hit& part) const { return texts_[part.literal]; }

  // For a message that holds one of the rule's texts.
  bool matches(std::size_t rule, std::string_view message) const;
  Fields capture(std::size_t rule, std::string_view message) const;

  // Whether matches() has work to do, and gives one answer for all messages that differ only in their digits.
  bool tests_shape(std::size_t rule) const;

  // Whether the rule's captures say which process the message is about.
  bool captures_process(std::size_t rule) const;

 private:
  class Patterns;
  friend Result<> check_rule(const Rule& rule);
  Matcher();

  Literals parts_;
  bool parts_lack_digits_ = true;
  std::vector<std::vector<Text>> texts_;
  std::vector<std::unique_ptr<Patterns>> patterns_;
};

// Whether the rule's regular expressions compile, and its examples match.
Result<> check_rule(const Rule& rule);

}  // namespace whichrank::diagnosis
