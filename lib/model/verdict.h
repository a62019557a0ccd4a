#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/model/rank_map.h"
#include "lib/model/rank_set.h"
#include "lib/model/verdict_terms.h"

namespace whichrank {

// What is not known is empty.
struct Culprit {
  std::optional<int> rank;  // global
  std::string pod;
  std::string node;

  auto operator<=>(const Culprit&) const = default;
};

struct Cause {
  std::string id;
  CauseStatus status = CauseStatus::possible;
  std::string why;
  std::string next;
};

struct Evidence {
  std::string source;
  std::int64_t line = 0;  // 0 for a dump, a report or the cluster's word
  std::string text;
  std::int64_t count = 1;
  std::string pod;
  std::optional<int> rank;
  std::optional<WallTime> time;
};

// An error that does not lead the verdict, and the ordering pass that decided so.
struct Demotion {
  std::string pass;
  Evidence error;
};

// Which rank failed a job, why, and what to do.
struct Verdict {
  std::string reason = reasons::kNone;
  VerdictKind kind = VerdictKind::failure;
  Owner owner = Owner::unknown;
  Certainty certainty = Certainty::unknown;
  std::string summary;
  std::string next;  // the one step to take first
  std::vector<Culprit> culprits;
  std::vector<Cause> causes;  // likeliest first
  std::vector<Evidence> evidence;
  std::vector<std::string> notes;
  std::vector<Evidence> timeline;   // in words; by time if every entry has one, else by cause and effect
  std::vector<Demotion> demotions;  // for `diagnose --explain`; not stored
  int unread_pods = 0;              // if no failure was found: the running pods whose output was not read

  std::string waiting_ranks;  // "0-18, 20-63"
  int waiting_count = 0;
  std::string waiting_code;  // "train.py:30 in main"
  std::optional<std::int64_t> last_step;
  std::vector<std::string> culprit_last_lines;
  std::optional<WallTime> failed_at;
  // Of a job that is watched as it stands still. Only the first is stored.
  bool may_be_harmless = false;  // its culprits work or sleep, so they may yet arrive
  bool has_stayed = false;       // they are not just passing through `culprit_place`
  std::string culprit_place;     // changes when they move on to other work, or are blocked on another line
  RankMap stacks;                // of a job that was watched as it stood still

  // Every rank below `world_size` that is in none of these, and no culprit, left no evidence.
  int world_size = 0;
  RankSet waiting;
  RankSet failing;  // failed in the same way as others, so none is singled out
  RankSet silent;   // reported nothing in a job that failed
  RankSet fine;

  bool failed() const { return reason != reasons::kNone && kind != VerdictKind::slowdown; }
};

Json to_json(const Verdict& verdict);
// Also from a Diagnosis's status. Every string is made printable, and an unknown word reads as `unknown`.
Verdict verdict_from_json(const Json& json);

// "rank 19 (pod llm-2, node gpu-07)", "pod llm-2"
std::string to_text(const Culprit& culprit);

// The word before a live verdict's sentence: its reason, or "Pause" for a wait that may be harmless and is no alarm.
std::string heading_of(const Verdict& verdict);
inline constexpr std::string_view kPauseHeading = "Pause";

// Adds a note for each of its demotions.
void note_demotions(Verdict& verdict);

// For a terminal: one sentence and the next step, then causes, evidence and notes.
std::string to_text(const Verdict& verdict, bool colour = false);

}  // namespace whichrank
