#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/model/rank_set.h"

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
  std::string status = "possible";  // or "confirmed" or "ruled-out"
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
  std::optional<double> time;  // seconds since 1970
};

// Which rank failed a job, why, and what to do.
struct Verdict {
  std::string reason = "None";
  std::string owner = "unknown";      // "code", "config", "node", "fabric" or "unknown"
  std::string certainty = "unknown";  // "proven", "likely" or "unknown"
  std::string summary;
  std::string next;  // the one step to take first
  std::vector<Culprit> culprits;
  std::vector<Cause> causes;  // likeliest first
  std::vector<Evidence> evidence;
  std::vector<std::string> notes;
  std::vector<Evidence> timeline;  // in words; by time if every entry has one, else by cause and effect

  std::string waiting_ranks;  // "0-18, 20-63"
  int waiting_count = 0;
  std::string waiting_code;  // "train.py:30 in main"
  std::optional<std::int64_t> last_step;
  std::vector<std::string> culprit_last_lines;
  std::optional<double> failed_at;  // seconds since 1970

  // Every rank below `world_size` that is in none of these, and no culprit, left no evidence.
  int world_size = 0;
  RankSet waiting;
  RankSet failing;  // failed in the same way as others, so none is singled out
  RankSet silent;   // reported nothing in a job that failed
  RankSet fine;

  bool failed() const { return reason != "None"; }
};

Json to_json(const Verdict& verdict);

// "rank 19 (pod llm-2, node gpu-07)", "pod llm-2"
std::string to_text(const Culprit& culprit);

// For a terminal: one sentence and the next step, then causes, evidence and notes.
std::string to_text(const Verdict& verdict, bool colour = false);

}  // namespace whichrank
