#pragma once

#include "lib/evidence/log/epoch_log.h"
#include "lib/evidence/log/messages.h"
#include "lib/evidence/log/process_registry.h"
#include "lib/evidence/log/progress.h"
#include "lib/evidence/log/restart_detector.h"
#include "lib/model/digest.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

// What the pods of one Digester share.
struct Workspace {
  Workspace(const Catalogue& rules, EntryBudget limit);

  Catalogue catalogue;
  MessageFinder finder;
  LiteralScanner progress_words;
  EntryBudget budget;
  std::optional<WallTime> read_at;  // stands in for the time of a live line that has no stamp
  bool forget_when_passed = false;
};

// Everything worth keeping from one pod's lines.
class PodLog {
 public:
  explicit PodLog(Workspace& workspace)
      : workspace_(workspace), processes_(workspace.budget.most / 2), epoch_(workspace.budget) {}

  void take(const Batch& batch, const std::string& source);
  void on_container_restart();
  // Applies to lines that are read later too.
  void forget_before(WallTime epoch);
  // The last preflight report among the lines.
  const std::string& preflight_line() const { return preflight_line_; }
  Digest digest() const;
  Advances advances() const { return progress_.advances(); }

 private:
  // The Python traceback that is being printed.
  struct Traceback {
    std::int64_t last_frame = -1000;
    std::int64_t ignored_at = -1000;
    std::string code;
    std::optional<int> code_rank;
    std::uint64_t last_exception = 0;  // its key
  };

  struct WorkerRow {
    int rank = 0;
    int local_rank = 0;
    std::int64_t order = -1000;
  };

  struct LastFailure {
    std::int64_t order = 0;
    std::uint64_t run = 0;
    std::optional<WallTime> time;
  };
  struct RuleMatch;

  void take(RuleMatch& seen);
  bool learn(RuleMatch& seen);
  bool learn_exception(RuleMatch& seen);
  void learn_frame(RuleMatch& seen);
  void learn_exit(RuleMatch& seen);
  void begin_attempt();
  void drop_evidence_before(WallTime epoch);
  void forget_if_passed(const RuleMatch& seen);
  std::optional<WallTime> time_of(const Batch::Line& line) const;
  void record(RuleMatch& seen);
  void record_repeat(RuleMatch& seen, EpochLog::Entry& entry);
  void describe(RuleMatch& seen, Observation& observation, bool quoted);
  void keep_last_lines(const Batch& batch);

  Workspace& workspace_;
  std::string source_;
  std::int64_t order_ = 0;
  ProcessRegistry processes_;
  Progress progress_;
  EpochLog epoch_;
  std::optional<WallTime> epoch_began_;
  RestartDetector restarts_;
  std::uint64_t runs_ = 0;  // like the attempt, but never reset
  Traceback traceback_;
  WorkerRow worker_row_;
  std::optional<LastFailure> last_failure_;
  std::string waiting_code_;
  std::string transport_;
  std::string preflight_line_;
  std::vector<std::pair<std::int64_t, std::string>> last_lines_;
};

}  // namespace whichrank::diagnosis
