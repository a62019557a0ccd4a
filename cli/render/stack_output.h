#pragma once

#include "cli/render/stack_groups.h"

namespace whichrank::cli {

std::string to_text(const JobStacks& stacks);
Json to_json(const JobStacks& stacks);

}  // namespace whichrank::cli
