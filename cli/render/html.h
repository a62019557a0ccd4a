#pragma once

#include <string>
#include <string_view>

#include "lib/model/verdict.h"

namespace whichrank::cli {

// report.html, with a {{name}} for each part.
extern const std::string_view kReportPage;

// One page that loads nothing and runs no script.
std::string to_html(const Verdict& verdict);

}  // namespace whichrank::cli
