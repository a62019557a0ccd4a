#pragma once

#include <cstdint>
#include <map>
#include <unordered_map>
#include <vector>

#include "lib/evidence/log/later_output.h"
#include "lib/evidence/log/progress.h"
#include "lib/model/digest.h"

namespace whichrank::diagnosis {

// How many entries the pods of one Digester may keep between them.
struct EntryBudget {
  std::size_t most = 0;
  bool is_live = false;  // the output has no end, so the newest errors must always find room
  std::size_t used = 0;
};

// The messages that a pod has printed since its job last recovered, one entry for each rule and process.
class EpochLog {
 public:
  struct Entry {
    Observation observation;
    std::uint64_t key = 0;
    std::size_t rule = 0;
    std::optional<int> task;
    std::int64_t last_order = 0;
    std::int64_t last_line = 0;
    std::optional<int> final_steps;                // the progress after it, once its container has ended
    std::optional<OutputAfterError> final_output;  // once an exit has been reported

    int steps_after(const Progress& progress) const { return final_steps.value_or(progress.steps_after(last_order)); }
  };
  struct Added {
    Entry* entry = nullptr;  // null if there is no room
    bool quoted = false;     // a flood's first few keep their text
  };

  explicit EpochLog(EntryBudget& budget) : budget_(budget) {}

  // Entries move when one is added or forgotten.
  Entry* find(std::uint64_t key);
  Added add(std::uint64_t key, std::size_t rule, std::int64_t order, const Progress& progress);

  // What a new container prints is no progress of the old one's processes.
  void end_container(const Progress& progress);
  // Returns the number of attempts, of `attempt` so far, of which nothing is left.
  int forget_before(WallTime epoch, int attempt);

  const std::vector<Entry>& entries() const { return entries_; }
  bool overflowed() const { return overflowed_; }
  // Whether a process printed this rule's message, did not go on from it, and has no entry.
  bool dropped_some(std::size_t rule) const { return by_rule_.at(rule).dropped_some; }
  // By ibv_wc_status, since the output began.
  std::map<int, std::int64_t> rdma_errors() const;

 private:
  struct RuleUse {
    std::size_t entries = 0;
    std::size_t quoted = 0;  // since the last progress
    std::int64_t last_order = 0;
    bool dropped_some = false;
  };

  bool has_room(std::size_t rule);
  void evict(const Progress& progress);
  void remove(const std::vector<bool>& doomed);

  EntryBudget& budget_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, std::size_t> by_key_;
  std::unordered_map<std::size_t, RuleUse> by_rule_;
  std::map<int, std::int64_t> removed_rdma_errors_;
  std::int64_t evict_again_at_ = 0;
  bool overflowed_ = false;
};

}  // namespace whichrank::diagnosis
