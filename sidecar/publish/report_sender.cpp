#include "sidecar/publish/report_sender.h"

#include <algorithm>
#include <random>

#include "lib/protocol/sidecar_report.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kFirstReportDelay = 2s;  // so that it usually holds the first reading
constexpr Seconds kFirstBackoff = 500ms;
constexpr Seconds kLongestBackoff = 8s;
constexpr Seconds kLongestLastBackoff = 1s;
// All of a job's pods have changes at once, so they may report early only this often in a heartbeat, which grows with
// the job.
constexpr int kEarlyReportsPerHeartbeat = 5;
constexpr int kEarlyReportsInARow = 3;
constexpr Seconds kLeastTimeToExit = 1s;  // of the 2 s that the kubelet always gives

}  // namespace

ReportSender::ReportSender(Publish publish, std::function<void(const std::string&)> error, std::optional<Seconds> grace)
    : publish_(std::move(publish)),
      on_error_(std::move(error)),
      grace_(grace),
      thread_([this](const std::stop_token& stop) { run(stop); }) {}

void ReportSender::offer(Snapshot snapshot, bool urgent) {
  const std::lock_guard lock(mutex_);
  newest_ = std::make_shared<const Snapshot>(std::move(snapshot));
  urgent_ |= urgent;
  if (urgent) changed_.notify_all();
}

void ReportSender::send_soon() {
  const std::lock_guard lock(mutex_);
  is_wanted_soon_ = true;
  changed_.notify_all();
}

// A deleted pod's own containers get SIGTERM first, and may use up the grace period before the sidecar gets its own.
SteadyTime ReportSender::exit_deadline_locked(SteadyTime told_at) const {
  return grace_ ? std::max(not_stopping_at_ + *grace_, told_at + kLeastTimeToExit) : SteadyTime::max();
}

SteadyTime ReportSender::exit_deadline(SteadyTime told_at) {
  const std::lock_guard lock(mutex_);
  return exit_deadline_locked(told_at);
}

void ReportSender::finish(Snapshot last, Seconds limit, SteadyTime told_at) {
  last.pod.report.is_last = true;
  offer(std::move(last), true);
  std::unique_lock lock(mutex_);
  const SteadyTime end = steady_now() + limit;
  // Each delivery may move the exit deadline.
  const auto time_left = [&] { return std::min(end, exit_deadline_locked(told_at)) - steady_now(); };
  while (!done_ && time_left() > 0s) changed_.wait_for(lock, time_left());
}

void ReportSender::run(const std::stop_token& stop) {
  std::minstd_rand random(std::random_device{}());
  Seconds delay = kFirstReportDelay;
  Seconds backoff{};
  SteadyTime may_send_at;
  std::unique_lock lock(mutex_);
  while (!done_) {
    // The jitter keeps a job's pods, which fail together, from retrying together.
    const SteadyTime due = steady_now() + delay * std::uniform_real_distribution(0.8, 1.0)(random);
    changed_.wait_for(lock, stop, due - steady_now(), [&] { return urgent_ || (is_wanted_soon_ && backoff == 0s); });
    if (is_wanted_soon_ && !urgent_) {
      const Seconds gap = std::min(delay, protocol::kLongestHeartbeat) / kEarlyReportsPerHeartbeat;
      may_send_at = std::max(may_send_at, steady_now() - kEarlyReportsInARow * gap) + gap;
      changed_.wait_for(lock, stop, std::min(due, may_send_at) - steady_now(), [&] { return urgent_; });
    }
    if (stop.stop_requested()) return;
    urgent_ = false;
    is_wanted_soon_ = false;
    const std::shared_ptr<const Snapshot> snapshot = newest_;

    lock.unlock();
    const SteadyTime sent_at = steady_now();
    const Result<Delivery> delivery = publish_(*snapshot, stop);
    if (!delivery && !stop.stop_requested()) on_error_(delivery.error().message);
    lock.lock();

    if (delivery && !delivery->is_stopping) not_stopping_at_ = sent_at;
    const Seconds longest = snapshot->pod.report.is_last ? kLongestLastBackoff : kLongestBackoff;
    backoff = delivery ? Seconds() : std::min(2 * backoff + kFirstBackoff, longest);
    delay = delivery ? delivery->again_in : backoff;
    // With no failure to report, an absent listener is no reason to keep a pod.
    done_ = snapshot->pod.report.is_last && (delivery ? !delivery->hold : !snapshot->status.is_failing());
  }
  changed_.notify_all();
}

}  // namespace whichrank::sidecar
