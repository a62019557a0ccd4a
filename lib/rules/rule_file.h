#pragma once

#include <vector>

#include "lib/rules/catalogue.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

struct RuleFile {
  std::vector<Rule> rules;
  std::vector<ReasonEntry> reasons;
  std::vector<CauseEntry> causes;
};

// Generated from builtin/*.yaml. Every run parses them, so only the second has the rules' examples and sources.
std::vector<RuleText> built_in_rules();
std::vector<RuleText> built_in_rules_in_full();

// The built-in entries with the user's. An error names the file, the line and the key.
Result<RuleFile> read_rule_files(const std::vector<RuleText>& extra, std::vector<RuleText> built_in);

}  // namespace whichrank::diagnosis
