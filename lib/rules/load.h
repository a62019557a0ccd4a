#pragma once

#include "lib/rules/catalogue.h"

namespace whichrank::diagnosis {

// The rules of these files, then `more`, then the built-in ones. This is the only function here that reads a file.
Result<Catalogue> load_catalogue(const std::vector<std::string>& rule_files, const std::vector<RuleText>& more = {});

}  // namespace whichrank::diagnosis
