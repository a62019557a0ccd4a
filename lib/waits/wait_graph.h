#pragma once

#include <map>

#include "lib/waits/position.h"

namespace whichrank::waits {

// One collective, send or receive, and the ranks that cannot get past it.
struct Wait {
  int group = 0;
  std::int64_t number = 0;
  std::optional<Transfer> transfer;  // empty for a collective
  bool is_sure = true;               // the absent are behind, and do not just count differently
  bool is_all_seen = true;           // every member's position is known

  std::vector<int> waiters;
  std::vector<int> absent;  // members that are not known to have reached it
  std::vector<int> idle;    // of those, the ones that wait for nobody
  std::vector<int> frozen;  // and the ones that do not answer, if all other members did
};

// A chain of waits ends at a rank that waits for nobody, or at one whose GPU never reported the end of work that its
// peers finished.
struct WaitGraph {
  std::vector<Wait> waits;  // those nearest to the end of a chain first

  // Ranks that have not finished a collective that others have, each with an index of its RankPosition::groups.
  std::map<int, std::size_t> stuck;     // overtaken by several collectives
  std::map<int, std::size_t> trailing;  // by one, which the loss of a peer or a link also brings about
};

WaitGraph build_wait_graph(const Positions& positions);

}  // namespace whichrank::waits
