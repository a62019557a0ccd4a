#pragma once

#include "lib/model/verdict.h"
#include "lib/rules/catalogue.h"

namespace whichrank::cli {

// The verdict on the logs, dumps and reports at or below `paths`.
Result<Verdict> judge_files(const diagnosis::Catalogue& catalogue, const std::vector<std::string>& paths, bool quote);

}  // namespace whichrank::cli
