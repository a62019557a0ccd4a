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

// Generated from rules/*.yaml.
std::vector<RuleText> built_in_rules();

// The built-in entries with the user's. An error names the file, the line and the key.
Result<RuleFile> read_rule_files(const std::vector<RuleText>& extra);

}  // namespace whichrank::diagnosis
