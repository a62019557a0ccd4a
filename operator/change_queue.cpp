#include "operator/change_queue.h"

#include <utility>

namespace whichrank::op {

void ChangeQueue::changed(const std::string& uid, Change change) {
  const std::lock_guard lock(mutex_);
  const auto [latest, is_first] = latest_.try_emplace(uid);
  if (!latest->second.is_first) changes_.erase(latest->second.change);
  latest->second = {is_first, changes_.insert(changes_.end(), std::move(change))};
}

void ChangeQueue::deleted(Change removal) {
  const std::lock_guard lock(mutex_);
  changes_.push_back(std::move(removal));
}

void ChangeQueue::apply() {
  std::list<Change> changes;
  {
    const std::lock_guard lock(mutex_);
    changes.swap(changes_);
    latest_.clear();
  }
  for (; !changes.empty(); changes.pop_front()) changes.front()();
}

std::size_t ChangeQueue::size() const {
  const std::lock_guard lock(mutex_);
  return changes_.size();
}

void ChangeQueue::wake() {
  const std::lock_guard lock(mutex_);
  is_woken_ = true;
  woken_.notify_one();
}

bool ChangeQueue::wait(Seconds longest, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  woken_.wait_for(lock, stop, longest, [&] { return std::exchange(is_woken_, false); });
  return !stop.stop_requested();
}

}  // namespace whichrank::op
