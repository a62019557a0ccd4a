#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "lib/protocol/sidecar_report.h"

namespace whichrank::sidecar {

// Hands the operator's reply to the main thread, and cuts that thread's wait for output short when it is urgent.
class DirectiveInbox {
 public:
  void post(const protocol::SidecarReply& reply) {
    const std::lock_guard lock(mutex_);
    reply_ = reply;
    const bool sample = reply.directive.sample.value_or(sampling_);
    if (sample && !sampling_) waiting_.request_stop();
    sampling_ = sample;
  }

  std::optional<protocol::SidecarReply> take() {
    const std::lock_guard lock(mutex_);
    if (waiting_.stop_requested()) waiting_ = {};
    return std::exchange(reply_, std::nullopt);
  }

  // Is asked to stop when a reply begins the sampling.
  std::stop_source wakeup() {
    const std::lock_guard lock(mutex_);
    return waiting_;
  }

 private:
  std::mutex mutex_;
  std::optional<protocol::SidecarReply> reply_;
  std::stop_source waiting_;
  bool sampling_ = false;
};

}  // namespace whichrank::sidecar
