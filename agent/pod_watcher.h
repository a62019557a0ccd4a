#pragma once

#include <atomic>
#include <memory>
#include <thread>

#include "agent/local_pod.h"
#include "agent/plugin_volume.h"
#include "agent/watcher_calls.h"

namespace whichrank::agent {

// Runs `whichrank-sidecar`, confined, for one pod that has none, and again if it dies.
class PodWatcher {
 public:
  // `volume` is null if the pod has no plugin. It and `services` must outlive this.
  PodWatcher(const WatcherServices& services, LocalPod pod, protocol::WatcherSettings settings,
             std::vector<std::string> hidden_folders, PluginVolume* volume);

  // The pod is being deleted.
  void hurry() { calls_.hurry(); }
  // The pod has ended: the watcher reads the rest of its output, and reports once more.
  void finish() { finish_.request_stop(); }
  // The pod goes on without us.
  void abandon() { thread_.request_stop(); }
  // Destroying it waits only if it has not yet stopped.
  bool has_stopped() const { return has_stopped_; }

 private:
  void run(const std::stop_token& stop);
  Result<> run_once(const std::stop_token& stop);
  void serve(Descriptor socket, pid_t watcher, const std::stop_token& stop);

  const WatcherServices& services_;
  const LocalPod pod_;
  const protocol::WatcherSettings settings_;
  const std::vector<std::string> hidden_folders_;
  PluginVolume* const volume_;
  WatcherCalls calls_;
  std::stop_source finish_;
  std::atomic<bool> has_stopped_ = false;
  std::jthread thread_;
};

}  // namespace whichrank::agent
