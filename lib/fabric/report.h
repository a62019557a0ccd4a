#pragma once

#include "lib/fabric/outcome.h"
#include "lib/fabric/survey.h"

// A survey's outcome is its JSON, which docs/fabric.md describes. Text and HTML are made from that.
namespace whichrank::fabric {

// `untested` has the nodes that could not take part in the survey.
Json report_of(const Survey& survey, std::vector<Untested> untested, const std::vector<std::string>& notes);

std::string report_text(const Json& report);

// "Not tested: gpu-1, gpu-2. No agent runs there.", for an entry of the report's `untested`.
std::string untested_text(const Json& entry);

}  // namespace whichrank::fabric
