#pragma once

#include <unordered_set>

#include "lib/evidence/log/epoch_log.h"
#include "lib/evidence/log/last_lines.h"
#include "lib/evidence/log/loss_watch.h"
#include "lib/evidence/log/messages.h"
#include "lib/evidence/log/process_registry.h"
#include "lib/evidence/log/progress.h"
#include "lib/evidence/log/rerun_detector.h"
#include "lib/evidence/log/restart_detector.h"
#include "lib/evidence/log/run_boundaries.h"
#include "lib/evidence/log/torchrun_parser.h"
#include "lib/evidence/log/traceback_parser.h"
#include "lib/model/digest.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

// What the pods of one Digester share.
struct Workspace {
  Workspace(const Catalogue& rules, EntryBudget limit);

  // The rule that is tried on the lines after a message with this fact.
  std::optional<std::size_t> rule_after(Fact fact) const;

  Catalogue catalogue;
  MessageFinder finder;
  LiteralScanner progress_words;
  std::optional<LiteralScanner> loss_words;  // only for a live log
  EntryBudget budget;
  std::optional<WallTime> read_at;  // stands in for the time of a live line that has no stamp
  bool forget_when_passed = false;
  std::map<Fact, std::size_t> followers;
};

// Everything worth keeping from one pod's lines.
class PodLog {
 public:
  explicit PodLog(Workspace& workspace)
      : workspace_(workspace), processes_(workspace.budget.most / 2), epoch_(workspace.budget) {}
  PodLog(const PodLog&) = delete;
  PodLog& operator=(const PodLog&) = delete;

  void take(const Batch& batch, const std::string& source);
  void on_container_restart();
  // Applies to lines that are read later too.
  void forget_before(WallTime epoch);
  // The last preflight report among the lines.
  const std::string& preflight_line() const { return preflight_line_; }
  Digest digest() const;
  Advances advances() const { return progress_.advances(); }
  std::int64_t steady_line() const { return progress_.steady_line(); }

 private:
  struct LastFailure {
    std::int64_t order = 0;
    std::uint64_t run = 0;
    std::optional<WallTime> time;
  };

  // A batch that is being read.
  struct Pass {
    const Batch& batch;
    const std::string& source;
    std::size_t unread = 0;      // for progress, which a failure's own line never is
    std::size_t untimed = 0;     // for RerunDetector
    std::size_t unmatched = 0;   // the first line after the last message
    std::size_t unfollowed = 0;  // for LaterOutput
  };

  // A rule without a text, and the last line on which to try it.
  struct Follower {
    std::size_t rule = 0;
    std::int64_t until = -1;
  };

  struct RecentError {
    std::uint64_t key = 0;
    std::int64_t order = 0;
  };

  void take(Pass& pass, const Message& message);
  void follow(Pass& pass, std::size_t end);
  void read_later_output(Pass& pass, std::size_t end);
  void close_open_errors();
  void expect(Fact fact, std::int64_t until);
  void take(RuleMatch& seen);
  void take_error(RuleMatch& seen);
  void follow_runs(const RuleMatch& seen, const Rule& matched);
  bool yields_to_cause(RuleMatch& seen, std::uint64_t cause);
  void learn(RuleMatch& seen);
  void learn_frame(RuleMatch& seen);
  void retract(RuleMatch& seen);
  void begin_attempt();
  void begin_run(const std::optional<RerunDetector::Rerun>& rerun);
  void drop_evidence_before(WallTime epoch);
  void forget_if_passed(const RuleMatch& seen);
  std::optional<WallTime> time_of(const Batch::Line& line) const;
  std::uint64_t record(RuleMatch& seen);
  void await_exit(EpochLog::Entry& entry);
  void record_repeat(RuleMatch& seen, EpochLog::Entry& entry);
  void record_latest(RuleMatch& seen, std::uint64_t process);
  Observation observe(RuleMatch& seen, bool quoted) const;

  // In pod_digest.cpp.
  int steps_after(const EpochLog::Entry& entry, const Rule& rule, std::int64_t last_result) const;
  void describe_in_whole_file(const EpochLog::Entry& entry, const Rule& rule, Observation& seen) const;
  void mark_earlier_runs(Digest& digest) const;
  bool precedes_rerun(const EpochLog::Entry& entry) const;
  std::optional<Observation> fatal_last_line() const;

  Workspace& workspace_;
  std::string source_;
  std::int64_t order_ = 0;
  ProcessRegistry processes_;
  Progress progress_;
  LossWatch loss_;
  EpochLog epoch_;
  std::optional<WallTime> epoch_began_;
  RestartDetector restarts_;
  RunBoundaries boundaries_{progress_};
  RerunDetector reruns_{progress_};
  RerunDetector::Rerun last_rerun_;
  std::uint64_t runs_ = 0;             // like the attempt, but never reset
  std::vector<int> guessed_attempts_;  // of a whole file: those that only a rank's speaking again showed
  TracebackParser tracebacks_;
  TorchrunParser torchrun_;
  Follower follower_;
  std::int64_t echo_at_ = -1;
  std::vector<RecentError> recent_errors_;
  std::optional<LastFailure> last_failure_;
  std::string waiting_code_;
  std::string transport_;
  std::string preflight_line_;
  LastLines last_lines_;
  LaterOutput later_output_;
  std::unordered_set<std::uint64_t> open_errors_;  // the keys of those that no report of an exit has followed
};

}  // namespace whichrank::diagnosis
