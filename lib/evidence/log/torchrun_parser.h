#pragma once

#include <cstdint>
#include <set>

#include "lib/evidence/log/process_registry.h"
#include "lib/evidence/log/rule_match.h"

namespace whichrank::diagnosis {

// Reads what torchrun says of its workers: each exit as it happens, and a summary when it gives up.
class TorchrunParser {
 public:
  // "  rank      : 10 (local_rank: 2)", which stands above the exit code of that rank.
  void on_row(RuleMatch& seen, ProcessRegistry& processes);
  // Gives `seen` the rank of its row.
  void on_exit(RuleMatch& seen, ProcessRegistry& processes);
  void on_summary() {
    ++summaries_;
    awaits_root_cause_ = true;
  }
  // After on_exit(): the launcher's first rank, if that exit was the last of its summary.
  std::optional<int> take_end_of_summary();

  // Whether ranks that spoke after an exit were another launcher's, in a shared file, and not restarted workers.
  bool never_restarted() const;

 private:
  int row_rank_ = 0;
  int row_local_rank_ = 0;
  std::optional<std::int64_t> row_order_;
  bool awaits_root_cause_ = false;
  bool has_root_cause_row_ = false;
  std::size_t exits_ = 0;
  std::size_t summaries_ = 0;
  std::set<int> launcher_pids_;
};

}  // namespace whichrank::diagnosis
