#pragma once

#include "lib/judge/status.h"
#include "lib/rules/catalogue.h"

// Which of two verdicts on one incident is given.
namespace whichrank::judge {

struct Precedence {
  enum class Choice {
    keep,     // the earlier
    replace,  // it by the later
    join,     // the later failure only shows that the earlier stall's victims gave up
  };

  Choice choice = Choice::replace;
  std::string_view why;  // the earlier is kept or joined, as a clause
};

// `was_stopped`: the job was deleted, suspended or ended for its stall, which its processes then complain of.
Precedence precedence_of(const diagnosis::Catalogue& catalogue, const Verdict& earlier, const Verdict& later,
                         bool was_stopped);

// An earlier judge may have heard pods that have ended since. But it may also have missed the one that decides.
// `own` rests on so many whole `digests`.
bool knows_less(const Verdict& own, std::int64_t digests, const Standing& inherited);

// The failure's reason and time, with the stall's culprit, line of code and next step.
Verdict join(const Verdict& stall, const Verdict& failure);

// A collective or its transport failed.
bool is_of_communication(const diagnosis::Catalogue& catalogue, const Verdict& failure);
// Its ranks only gave up on a peer or on a collective, so the trouble began elsewhere.
bool is_of_victims(const Verdict& failure);

}  // namespace whichrank::judge
