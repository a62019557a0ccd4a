#include "operator/publish/write_slot.h"

#include <utility>

namespace whichrank::op {

bool WriteSlot::is_due(std::uint64_t wanted, bool is_shown, SteadyTime now) {
  const int status = status_ ? status_->load() : Write::kPending;  // once, since the Writer may set it
  const bool was_accepted = status / 100 == 2;
  if (was_accepted && !accepted_at_) accepted_at_ = now;
  const bool is_same = std::exchange(wanted_, wanted) == wanted;
  const bool has_arrived = was_accepted && is_same && is_shown;
  const bool is_lost = accepted_at_ && now - *accepted_at_ >= kWatchLag;
  const bool is_refused = status != Write::kPending && !was_accepted;
  if (has_arrived || is_lost || is_refused) {
    status_.reset();
    accepted_at_.reset();
    has_failed_ = !has_arrived;
    // Also after a success, in case another controller keeps undoing it.
    backoff_.delay(now);
  }
  if (!is_same && !has_failed_) backoff_ = {};
  // A write of something else may yet arrive, so what the object shows now proves nothing.
  if (status_) return !is_same;
  return !is_shown && now >= backoff_.due_at();
}

void WriteSlot::issue(Write write, Writes& writes) {
  status_ = std::make_shared<std::atomic<int>>(Write::kPending);
  accepted_at_.reset();
  write.status = status_;
  writes.push_back(std::move(write));
}

}  // namespace whichrank::op
