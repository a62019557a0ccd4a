#pragma once

#include "lib/fabric/survey.h"

// A survey's outcome is its JSON, which docs/fabric.md describes. Text and HTML are made from that.
namespace whichrank::fabric {

Json report_of(const Survey& survey, std::vector<std::string> notes);

std::string report_text(const Json& report);

// 0 if the links work, 1 if a fault was named, and 2 if nothing could be tested.
int exit_code_of(const Json& report);

}  // namespace whichrank::fabric
