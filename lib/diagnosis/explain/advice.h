#pragma once

#include "lib/diagnosis/analyzers/hypothesis.h"
#include "lib/diagnosis/judge.h"

namespace whichrank::diagnosis {

// Fills in the verdict's causes and next step, and lets a preflight's findings confirm or rule out causes.
// `first` is null if only dumps or RAS show the failure.
void advise(const Job& job, const Event* first, const Hypothesis& hypothesis, const PrintCommands& print_commands,
            Verdict& verdict);

}  // namespace whichrank::diagnosis
