#include "sidecar/publish/report_sender.h"

#include <random>

namespace whichrank::sidecar {
namespace {

constexpr Seconds kFirstBackoff = 500ms;
constexpr Seconds kLongestBackoff = 8s;
constexpr Seconds kLongestLastBackoff = 1s;
// All of a job's pods have news at once, so they may hurry only this often in a heartbeat, which grows with the job.
constexpr int kHurriesPerHeartbeat = 5;
constexpr int kHurriesInARow = 3;
constexpr Seconds kLongestHeartbeat = 60s;

}  // namespace

ReportSender::ReportSender(Publish publish, std::function<void(const std::string&)> error)
    : publish_(std::move(publish)),
      on_error_(std::move(error)),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void ReportSender::offer(Snapshot snapshot, bool urgent) {
  const std::lock_guard lock(mutex_);
  newest_ = std::make_shared<const Snapshot>(std::move(snapshot));
  urgent_ |= urgent;
  changed_.notify_all();
}

void ReportSender::hurry() {
  const std::lock_guard lock(mutex_);
  hurried_ = true;
  changed_.notify_all();
}

void ReportSender::finish(Snapshot last, Seconds limit) {
  last.is_last = true;
  offer(std::move(last), true);
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, limit, [&] { return done_; });
}

void ReportSender::run(const std::stop_token& stop) {
  std::minstd_rand random(std::random_device{}());
  Seconds delay = Delivery().again_in;
  Seconds backoff{};
  SteadyTime may_hurry_at;
  std::unique_lock lock(mutex_);
  while (!done_) {
    // The jitter keeps a job's pods, which fail together, from retrying together.
    const SteadyTime due = steady_now() + delay * std::uniform_real_distribution(0.8, 1.0)(random);
    changed_.wait_for(lock, stop, due - steady_now(), [&] { return urgent_ || (hurried_ && backoff == 0s); });
    if (hurried_ && !urgent_) {
      const Seconds gap = std::min(delay, kLongestHeartbeat) / kHurriesPerHeartbeat;
      may_hurry_at = std::max(may_hurry_at, steady_now() - kHurriesInARow * gap) + gap;
      changed_.wait_for(lock, stop, std::min(due, may_hurry_at) - steady_now(), [&] { return urgent_; });
    }
    if (stop.stop_requested()) return;
    urgent_ = false;
    hurried_ = false;
    const std::shared_ptr<const Snapshot> snapshot = newest_;
    if (!snapshot) continue;

    lock.unlock();
    const Result<Delivery> delivery = publish_(*snapshot, stop);
    if (!delivery && !stop.stop_requested()) on_error_(delivery.error().message);
    lock.lock();

    const Seconds longest = snapshot->is_last ? kLongestLastBackoff : kLongestBackoff;
    backoff = delivery ? Seconds() : std::min(2 * backoff + kFirstBackoff, longest);
    delay = delivery ? delivery->again_in : backoff;
    // With no failure to report, an absent listener is no reason to keep a pod.
    done_ = snapshot->is_last && (delivery ? !delivery->hold : !snapshot->failed);
  }
  changed_.notify_all();
}

}  // namespace whichrank::sidecar
