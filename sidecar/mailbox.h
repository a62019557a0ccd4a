#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "lib/model/pulse.h"

namespace whichrank::sidecar {

// Hands the operator's guidance to the main thread, and cuts that thread's wait for output short when it is urgent.
class Mailbox {
 public:
  void post(const Guidance& guidance) {
    const std::lock_guard lock(mutex_);
    guidance_ = guidance;
    const bool sample = guidance.sample.value_or(sampling_);
    if (!std::exchange(sampling_, sample) && sample) waiting_.request_stop();
  }

  std::optional<Guidance> take() {
    const std::lock_guard lock(mutex_);
    if (waiting_.stop_requested()) waiting_ = {};
    return std::exchange(guidance_, std::nullopt);
  }

  // Is asked to stop when the next urgent guidance comes.
  std::stop_source doorbell() {
    const std::lock_guard lock(mutex_);
    return waiting_;
  }

 private:
  std::mutex mutex_;
  std::optional<Guidance> guidance_;
  std::stop_source waiting_;
  bool sampling_ = false;
};

}  // namespace whichrank::sidecar
