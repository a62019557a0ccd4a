#include "lib/evidence/log/torchrun_parser.h"

#include <utility>

namespace whichrank::diagnosis {
namespace {

constexpr std::int64_t kRowLines = 2;
constexpr std::size_t kMostLaunchers = 4096;

// From "E0101 10:00:00.000000 PID api.py:869] ".
std::optional<int> launcher_pid(std::string_view clock) {
  Cursor cursor(clock);
  for (int word = 0; word < 2; ++word) {
    cursor.take_while([](char c) { return c != ' '; });
    cursor.skip_spaces();
  }
  return cursor.number_then(" ");
}

}  // namespace

void TorchrunParser::on_row(RuleMatch& seen, ProcessRegistry& processes) {
  row_rank_ = std::min(seen.take_number("rank").value_or(0), kMaxRank);
  row_local_rank_ = std::min(seen.take_number("local_rank").value_or(0), kMaxRank);
  row_order_ = seen.order;
  has_root_cause_row_ = std::exchange(awaits_root_cause_, false);
  processes.see_launcher();
  processes.see_worker(row_rank_, row_local_rank_);
}

void TorchrunParser::on_exit(RuleMatch& seen, ProcessRegistry& processes) {
  Origin& origin = seen.origin;
  processes.see_launcher();
  if (origin.local_rank && origin.pid) {
    ++exits_;
    const std::optional<int> pid = launcher_pid(origin.clock);
    if (pid && launcher_pids_.size() < kMostLaunchers) launcher_pids_.insert(*pid);
  } else if (!origin.local_rank && row_order_ && seen.order - *row_order_ <= kRowLines) {
    origin.rank = row_rank_;
    origin.local_rank = row_local_rank_;
  }
  if (origin.pid) processes.see_process(*origin.pid, origin.rank);
}

std::optional<int> TorchrunParser::take_end_of_summary() {
  if (!std::exchange(has_root_cause_row_, false)) return std::nullopt;
  return row_rank_ - row_local_rank_;
}

bool TorchrunParser::never_restarted() const {
  return summaries_ >= exits_ || (exits_ > 1 && launcher_pids_.size() == exits_);
}

}  // namespace whichrank::diagnosis
