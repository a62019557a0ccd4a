#include "operator/publish/writer.h"

#include "lib/base/clock.h"
#include "lib/base/daemon.h"

namespace whichrank::op {
namespace {

constexpr int kThreads = 4;

}  // namespace

Writer::Writer(const kube::Api& api, double per_second, http::Metrics& metrics)
    : api_(api),
      metrics_(metrics),
      written_(metrics.counters("api_writes_total", "Writes that the API server accepted.").Add({})),
      waiting_(metrics.gauges("api_writes_waiting", "Writes that wait for the budget.").Add({})),
      interval_(1 / per_second),
      budget_(per_second, std::max(per_second, 1.0)) {
  for (int i = 0; i < kThreads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Writer::enqueue(Write write, std::uint64_t sequence) {
  const Place place{write.priority, sequence};
  if (const auto earlier = queued_.find(write.key); earlier != queued_.end()) queue_.erase(earlier->second);
  queued_[write.key] = place;
  queue_[place] = std::move(write);
  waiting_.Set(static_cast<double>(queue_.size()));
}

void Writer::submit(Writes writes) {
  if (writes.empty()) return;
  const std::lock_guard lock(mutex_);
  for (Write& write : writes) enqueue(std::move(write), ++sequence_);
  changed_.notify_all();
}

void Writer::clear() {
  const std::lock_guard lock(mutex_);
  queue_.clear();
  queued_.clear();
  cleared_at_ = sequence_;
  waiting_.Set(0);
}

kube::Reply Writer::perform(const Write& write) const {
  switch (write.verb) {
    case Write::Verb::apply:
      return api_.apply(write.path, write.body);
    case Write::Verb::strategic_patch:
      return api_.strategic_patch(write.path, write.body);
    case Write::Verb::merge_patch:
      return api_.merge_patch(write.path, write.body);
    case Write::Verb::remove:
      return api_.remove(write.path);
    case Write::Verb::event:
      break;
  }
  kube::Event event = *write.event;
  // `kubectl describe` shows only the Events that carry the object's UID.
  if (!write.path.empty()) {
    kube::Reply object = api_.get(write.path);
    if (!object.ok()) return object;
    event.about.uid = json_string(object.body, {"metadata", "uid"});
  }
  return kube::post_event(api_, event);
}

void Writer::work(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  const auto next = [&] {
    return std::find_if(queue_.begin(), queue_.end(),
                        [&](const auto& entry) { return !in_flight_.contains(entry.second.key); });
  };
  while (changed_.wait(lock, stop, [&] { return next() != queue_.end(); }) && !stop.stop_requested()) {
    if (!budget_.take(steady_now())) {
      changed_.wait_for(lock, stop, std::chrono::duration<double>(interval_), [] { return false; });
      continue;
    }
    auto taken = queue_.extract(next());
    const Write& write = taken.mapped();
    queued_.erase(write.key);
    in_flight_.insert(write.key);
    waiting_.Set(static_cast<double>(queue_.size()));

    lock.unlock();
    const kube::Reply reply = perform(write);
    if (reply.ok()) written_.Increment();
    // An object that has gone or changed is news that a watch will bring.
    if (!reply.ok() && reply.status != 404 && reply.status != 409)
      metrics_.error("write", write.key + ": " + reply.error);
    if (reply.worth_retrying()) sleep_for(1s, stop);
    lock.lock();

    in_flight_.erase(write.key);
    const std::uint64_t sequence = taken.key().second;
    if (reply.worth_retrying() && sequence > cleared_at_ && !queued_.contains(write.key)) {
      enqueue(std::move(taken.mapped()), ++sequence_);
    }
    changed_.notify_all();
  }
}

}  // namespace whichrank::op
