#pragma once

#include <mutex>
#include <optional>
#include <stop_token>
#include <utility>

#include "lib/model/progress.h"

namespace whichrank::sidecar {

// Hands the operator's guidance to the main thread, and cuts that thread's wait for output short when it is urgent.
class DirectiveInbox {
 public:
  void post(const SamplingDirective& directive) {
    const std::lock_guard lock(mutex_);
    directive_ = directive;
    const bool sample = directive.sample.value_or(sampling_);
    if (!std::exchange(sampling_, sample) && sample) waiting_.request_stop();
  }

  std::optional<SamplingDirective> take() {
    const std::lock_guard lock(mutex_);
    if (waiting_.stop_requested()) waiting_ = {};
    return std::exchange(directive_, std::nullopt);
  }

  // Is asked to stop when the next urgent guidance comes.
  std::stop_source wakeup() {
    const std::lock_guard lock(mutex_);
    return waiting_;
  }

 private:
  std::mutex mutex_;
  std::optional<SamplingDirective> directive_;
  std::stop_source waiting_;
  bool sampling_ = false;
};

}  // namespace whichrank::sidecar
