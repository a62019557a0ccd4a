#include "operator/publish/writer.h"

namespace whichrank::op {
namespace {

constexpr int kWriterThreads = 4;
constexpr Seconds kBackoffPoll = 100ms;

kube::Reply not_made(const char* why) { return {.error = why}; }
constexpr const char* kNotLeading = "this replica no longer leads";

// An object that has gone or changed is news that a watch will bring, and a disruption budget may well say no.
bool is_expected(const Write& write, const kube::Reply& reply) {
  if (write.verb == Write::Verb::evict && reply.status == 429) return true;
  return reply.status == 409 || (reply.status == 404 && write.verb != Write::Verb::apply);
}

}  // namespace

WriterMetrics::WriterMetrics(http::Metrics& metrics)
    : all(metrics),
      accepted(metrics.counters("api_writes_total", "Writes that the API server accepted.").Add({})),
      refused(metrics.counters("api_writes_refused_total", "Writes that the API server refused.").Add({})),
      waiting(metrics.gauges("api_writes_waiting", "Writes that wait for the budget.").Add({})) {}

Writer::Writer(const kube::Api& api, double per_second, std::function<bool()> leads, WriterMetrics& metrics)
    : api_(api.until(stop_.get_token())),
      leads_(std::move(leads)),
      metrics_(metrics),
      interval_(1 / per_second),
      budget_(per_second, std::max(per_second, 1.0)) {
  for (int i = 0; i < kWriterThreads; ++i) threads_.emplace_back([this] { work(); });
}

Writer::~Writer() { stop(); }

void Writer::stop() {
  stop_.request_stop();
  const std::lock_guard lock(mutex_);
  while (!queue_.empty()) {
    Queued dropped = take(queue_.begin());
    if (dropped.caller) dropped.caller->set_value(not_made(kNotLeading));
  }
}

void Writer::enqueue(Queued queued) {
  const std::string& key = queued.write.key;
  if (const auto earlier = queued_.find(key); earlier != queued_.end()) {
    Queued replaced = take(queue_.find(earlier->second));
    if (replaced.caller) replaced.caller->set_value(not_made("a later write took its place"));
  }
  if (const auto failure = failures_.find(key); failure != failures_.end()) {
    queued.not_before = failure->second.backoff.due_at();
  }
  const QueueKey position{queued.write.priority, ++sequence_};
  queued_[key] = position;
  queue_.emplace(position, std::move(queued));
  metrics_.waiting.Set(static_cast<double>(queue_.size()));
  changed_.notify_one();
}

Writer::Queued Writer::take(Queue::iterator entry) {
  Queued taken = std::move(queue_.extract(entry).mapped());
  queued_.erase(taken.write.key);
  metrics_.waiting.Set(static_cast<double>(queue_.size()));
  return taken;
}

void Writer::submit(Writes writes) {
  const std::lock_guard lock(mutex_);
  if (stop_.stop_requested()) return;
  std::erase_if(failures_, [long_ago = steady_now() - Backoff::kLongestDelay](const auto& entry) {
    return entry.second.backoff.due_at() < long_ago;
  });
  for (Write& write : writes) enqueue({.write = std::move(write)});
}

kube::Reply Writer::write(Write write) {
  std::unique_lock lock(mutex_);
  if (stop_.stop_requested()) return not_made(kNotLeading);
  const auto failure = failures_.find(write.key);
  if (failure != failures_.end() && steady_now() < failure->second.backoff.due_at()) return failure->second.reply;
  std::promise<kube::Reply> caller;
  std::future<kube::Reply> reply = caller.get_future();
  enqueue({.write = std::move(write), .caller = std::move(caller)});
  lock.unlock();
  return reply.get();
}

kube::Reply Writer::perform(const Write& write) const {
  std::optional<kube::Event> event = write.event;
  // `kubectl describe` shows only the Events that carry the object's UID.
  if (event && !write.path.empty()) {
    kube::Reply object = api_.get(write.path);
    if (!object.ok()) return object;
    event->about.uid = json_string(object.body, {"metadata", "uid"});
  }
  if (!leads_()) return not_made(kNotLeading);
  switch (write.verb) {
    case Write::Verb::create:
    case Write::Verb::evict:
      return api_.create(write.path, write.body);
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
  return kube::post_event(api_, event.value_or(kube::Event()));
}

void Writer::finish(Queued queued, kube::Reply reply) {
  const Write& write = queued.write;
  const bool has_failed = !reply.ok() && !is_expected(write, reply);
  const bool is_refused = has_failed && !reply.worth_retrying();
  if (reply.ok()) metrics_.accepted.Increment();
  if (is_refused) metrics_.refused.Increment();
  if (has_failed && !stop_.stop_requested()) {
    metrics_.all.error("write", write.key + ": " + reply.error);
    Failure& failure = failures_[write.key];
    failure.backoff.delay(steady_now());
    failure.reply = {.status = reply.status, .error = reply.error};
    if (const auto later = queued_.find(write.key); later != queued_.end()) {
      queue_.at(later->second).not_before = failure.backoff.due_at();
    }
  } else {
    failures_.erase(write.key);
  }
  if (queued.caller) return queued.caller->set_value(std::move(reply));

  const bool tries_again = is_refused ? !write.status && ++queued.refusals < kMostTries : has_failed;
  if (!tries_again) return write.report(reply.status);
  if (!stop_.stop_requested() && !queued_.contains(write.key)) enqueue(std::move(queued));
}

Writer::Queue::iterator Writer::next_due() {
  const SteadyTime now = steady_now();
  for (auto entry = queue_.begin(); entry != queue_.end();) {
    const Queued& queued = entry->second;
    if (!queued.write.is_wanted()) {
      take(entry++);
    } else if (queued.not_before <= now && !in_flight_.contains(queued.write.key)) {
      return entry;
    } else {
      ++entry;
    }
  }
  return queue_.end();
}

void Writer::work() {
  const std::stop_token stopped = stop_.get_token();
  std::unique_lock lock(mutex_);
  while (changed_.wait(lock, stopped, [&] { return !queue_.empty(); }) && !stopped.stop_requested()) {
    const auto next = next_due();
    if (next == queue_.end() || !budget_.take(steady_now())) {
      changed_.wait_for(lock, stopped, next == queue_.end() ? kBackoffPoll : interval_,
                        [&, before = sequence_] { return sequence_ != before; });
      continue;
    }
    Queued queued = take(next);
    const auto in_flight = in_flight_.insert(queued.write.key).first;
    lock.unlock();
    kube::Reply reply = perform(queued.write);
    if (!leads_()) stop();
    lock.lock();
    in_flight_.erase(in_flight);
    finish(std::move(queued), std::move(reply));
  }
}

}  // namespace whichrank::op
