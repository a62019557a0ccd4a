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
  bool hold = false;  // the pod should not end yet
};

using Publish = std::function<Result<Delivery>(const Snapshot&, const std::stop_token&)>;

// Publishes the newest snapshot on a thread of its own, and tries again while the other end is away.
class ReportSender {
 public:
  ReportSender(Publish publish, std::function<void(const std::string&)> error);

  // A snapshot that is not urgent waits for the next delivery.
  void offer(Snapshot snapshot, bool urgent);

  // Brings the next delivery forward, for news that the publisher fetches itself. Safe in any thread.
  void hurry();

  // Returns when the last snapshot is delivered and nothing holds the pod, or after `limit`.
  void finish(Snapshot last, Seconds limit);

 private:
  void run(const std::stop_token& stop);

  Publish publish_;
  std::function<void(const std::string&)> on_error_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::shared_ptr<const Snapshot> newest_;
  bool urgent_ = false;
  bool hurried_ = false;
  bool done_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::sidecar
