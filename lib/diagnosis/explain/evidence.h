#pragma once

#include "lib/diagnosis/analyzers/hypothesis.h"

namespace whichrank::diagnosis {

// Quotes the first failure, then what the account rests on, then one line for each other kind of message.
void add_evidence(const Job& job, const Event* first, const Hypothesis& hypothesis, Verdict& verdict);

void add_timeline(const Job& job, Verdict& verdict);

// What did not fail the job but is worth knowing, and what could not be read.
void add_notes(const Job& job, Verdict& verdict);

// The errors that an ordering pass set aside, once for each rule and pass.
void add_demotions(const Job& job, Verdict& verdict);

}  // namespace whichrank::diagnosis
