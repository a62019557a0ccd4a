#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "lib/base/result.h"

namespace whichrank::cli {

// The files of completion/.
extern const std::string_view kBashCompletion;
extern const std::string_view kZshCompletion;
extern const std::string_view kFishCompletion;

// Each command's flags, and "" for its argument, with the type that --help shows: "FILE", "TEXT:{text,json}", or ""
// for a flag without a value. The command "" is the program itself.
using Grammar = std::map<std::string, std::map<std::string, std::string>>;

Result<int> completion(const std::string& shell);

// Answers for the last of `words` as kubectl expects of a plugin: one candidate a line, then ":" and a directive.
Result<int> complete(const Grammar& grammar, const std::vector<std::string>& words);

}  // namespace whichrank::cli
