#pragma once

#include <unordered_map>

#include "lib/evidence/log/messages.h"
#include "lib/evidence/log/process_registry.h"
#include "lib/evidence/log/progress.h"
#include "lib/model/digest.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

// What the pods of one Digester share.
struct Workspace {
  Workspace(const Catalogue& rules, std::size_t record_limit);

  Catalogue catalogue;
  MessageFinder finder;
  LiteralScanner progress_words;
  std::size_t most_records;
  std::size_t records = 0;
};

// Everything worth keeping from one pod's lines.
class PodLog {
 public:
  explicit PodLog(Workspace& workspace) : workspace_(workspace), processes_(workspace.most_records / 2) {}

  void take(const Batch& batch, const std::string& source);
  Digest digest() const;
  Advances advances() const { return progress_.advances(); }

 private:
  // An observation in the making. Only the first few of a rule keep their text.
  struct Entry {
    Observation observation;
    std::size_t rule = 0;
    std::optional<int> task;
    std::int64_t last_order = 0;
  };

  // The Python traceback that is being printed.
  struct Traceback {
    std::int64_t last_frame = -1000;
    std::int64_t ignored_at = -1000;
    std::string code;
    std::optional<int> code_rank;
    std::optional<std::size_t> last_exception;
  };

  struct WorkerRow {
    int rank = 0;
    int local_rank = 0;
    std::int64_t order = -1000;
  };

  struct RuleMatch;

  void take(RuleMatch& seen);
  bool learn(RuleMatch& seen);
  bool learn_exception(RuleMatch& seen);
  void learn_frame(RuleMatch& seen);
  void learn_exit(RuleMatch& seen);
  void begin_attempt();
  void learn_preflight(std::string_view text);
  void record(RuleMatch& seen);
  void describe(RuleMatch& seen, Observation& observation, bool quoted);
  void keep_last_lines(const Batch& batch);

  Workspace& workspace_;
  std::string source_;
  std::int64_t order_ = 0;
  ProcessRegistry processes_;
  Progress progress_;
  std::vector<Entry> entries_;
  std::unordered_map<std::uint64_t, std::size_t> entry_by_key_;
  std::unordered_map<std::size_t, std::size_t> entries_of_rule_;
  bool overflowed_ = false;

  Traceback traceback_;
  WorkerRow worker_row_;
  int attempt_ = 0;
  bool workers_ended_ = false;
  bool may_restart_ = false;
  std::string waiting_code_;
  std::string transport_;
  std::vector<Finding> findings_;
  std::vector<std::pair<std::int64_t, std::string>> last_lines_;
};

}  // namespace whichrank::diagnosis
