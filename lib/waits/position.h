#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/model/rank_set.h"

// Who waits for whom. Each source of evidence is converted to positions, and what is special about a source stays in
// its conversion.
namespace whichrank::waits {

struct Call {
  enum class Type { unknown, broadcast, receive, other };

  Type type = Type::unknown;
  std::string name;         // "ALLREDUCE", "barrier"
  std::int64_t number = 0;  // of a collective within its group, from 1; 0 if that is not known

  bool operator==(const Call&) const = default;
};

// A communicator, or a process group.
struct Group {
  RankSet members;           // empty if they are not known
  bool is_whole = true;      // it has no members but these
  bool counts_alike = true;  // its members count the same calls, so a lower count is behind
};

// How far one rank got in the collectives of one group.
struct GroupPosition {
  int group = 0;  // an index of Positions::groups
  std::int64_t queued = 0;
  std::int64_t passed = 0;    // it holds up none of the collectives up to this one
  std::int64_t finished = 0;  // as far as is known
  bool is_exact = true;       // or else `passed` and `finished` also count sends and receives
  // The collective that the rank cannot get past.
  std::optional<std::int64_t> waits_in;
  // Its oldest unfinished collective, if no member can finish that one unless all took part.
  std::optional<std::int64_t> unfinished;
};

// A send or a receive that the rank cannot get past.
struct Transfer {
  int group = 0;
  std::int64_t number = 0;  // only to order the waits
  int peer = 0;             // negative if it is not known
  bool is_receive = false;
  bool is_sure = true;             // both ends count the same calls
  bool is_queued_by_peer = false;  // and the peer's GPU has not reached its end of it
  std::int64_t bytes = 0;          // 0 if that is not known
};

struct StackPosition {
  enum class Kind {
    in_call,      // it waits for other ranks
    blocked,      // by something of its own, or it is frozen or has exited
    own_work,     // it is busy, or in an event loop
    behind_lock,  // of a file, which another rank may hold
    elsewhere,    // it may work, or wait in native code
  };

  Kind kind = Kind::elsewhere;
  bool is_settled = true;  // it is not just passing through
  std::string_view place;
  bool sleeps = false;  // for a set time, as one does that polls for another rank's file
};

// Where one rank stands, whichever source says so.
struct RankPosition {
  int rank = 0;
  bool answers = true;                // or else it was asked, and gave nothing
  bool is_waiting = false;            // for another rank
  bool may_wait_unseen = false;       // the source dropped, or does not see, some of its calls
  bool is_gpu_known = true;           // its position is its GPU's, and not only what it has queued
  std::vector<GroupPosition> groups;  // those with the oldest unfinished work first
  std::vector<Transfer> transfers;
  std::optional<StackPosition> stack;

  // Only such a rank may be blamed for being behind: any other may be a victim.
  bool waits_for_nobody() const { return !is_waiting && !may_wait_unseen; }
};

struct Positions {
  std::vector<RankPosition> ranks;  // ordered by rank; one that left no evidence is missing
  std::vector<Group> groups;
};

}  // namespace whichrank::waits
