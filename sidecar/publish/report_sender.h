#pragma once

#include <condition_variable>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>

#include "lib/base/clock.h"
#include "sidecar/snapshot.h"

namespace whichrank::sidecar {

struct Delivery {
  Seconds again_in = 1h;
  bool hold = false;         // the pod should not end yet
  bool is_stopping = false;  // its grace period has begun
};

using Publish = std::function<Result<Delivery>(const Snapshot&, const std::stop_token&)>;

// Publishes the newest snapshot on a thread of its own, and tries again while the other end is away. It needs no
// offer to go on, so the heartbeats of a sidecar whose sources hang do not stop.
class ReportSender {
 public:
  // `grace` is how long the sidecar may live once its pod is deleted. Empty if deliveries do not tell of that.
  ReportSender(Publish publish, std::function<void(const std::string&)> error, std::optional<Seconds> grace = {});

  // A snapshot that is not urgent waits for the next delivery.
  void offer(Snapshot snapshot, bool urgent);

  // Brings the next delivery forward, for a change that the publisher fetches itself. Safe in any thread.
  void send_soon();

  // By when a sidecar that got SIGTERM at `told_at` must exit, or the kubelet may kill it and it would exit 137.
  SteadyTime exit_deadline(SteadyTime told_at);

  // Returns when the last snapshot is delivered and nothing holds the pod, after `limit`, or at the exit deadline.
  void finish(Snapshot last, Seconds limit, SteadyTime told_at);

 private:
  void run(const std::stop_token& stop);
  SteadyTime exit_deadline_locked(SteadyTime told_at) const;

  Publish publish_;
  std::function<void(const std::string&)> on_error_;
  const std::optional<Seconds> grace_;
  SteadyTime not_stopping_at_ = steady_now();  // when the grace period was last known not to have begun
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<const Snapshot> newest_ = std::make_shared<const Snapshot>();
  bool urgent_ = false;
  bool is_wanted_soon_ = false;
  bool done_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::sidecar
