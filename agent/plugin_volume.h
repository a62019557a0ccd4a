#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <string>
#include <thread>

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::agent {

// Serves the projected volume of one pod: puts the NCCL plugin there as soon as the kubelet has mounted it, and then
// hands the ranks' counters to whoever connects to its socket. Only that pod and its watcher can reach the volume.
class PluginVolume {
 public:
  using ListProcesses = std::function<std::vector<int>()>;

  PluginVolume(std::string pod_uid, ListProcesses processes, std::function<void(const std::string&)> on_error);

  // Null if the volume has not been filled within `time`. Valid for the life of this object.
  const Descriptor* folder(Seconds time, const std::stop_token& stop);

  // Destroying it waits only if it has not yet stopped.
  void stop() { thread_.request_stop(); }
  bool has_stopped() const { return has_stopped_; }

 private:
  void run(const std::stop_token& stop);
  void hand_over_counters(const Descriptor& listener, const std::stop_token& stop) const;

  const std::string pod_uid_;
  const ListProcesses processes_;
  const std::function<void(const std::string&)> on_error_;
  std::mutex mutex_;
  std::condition_variable_any filled_;
  Descriptor folder_;
  std::atomic<bool> has_stopped_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::agent
