#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "agent/pod_watcher.h"

namespace whichrank::agent {

// The jobs' pods on this node, and what the agent does for each: it fills the plugin's volume, and watches a pod that
// has no sidecar. Safe in any thread, and no call waits for a pod.
class NodePods {
 public:
  struct Options {
    std::string charts_namespace;
    std::size_t most_watchers = 0;
    std::vector<std::string> hidden_folders;
  };

  NodePods(Options options, const WatcherServices& services)
      : options_(std::move(options)), services_(services), namespaces_(options_.charts_namespace) {}

  void pod_changed(const Json& object);
  void pod_deleted(const std::string& uid);
  void namespace_changed(const Json& object);
  void namespace_deleted(const std::string& uid);
  // No watcher starts before this.
  void configure(protocol::WatcherSettings settings);

  // Frees what has stopped, and gives its place to a pod that waits. Call it every few seconds.
  void sweep();
  // Tells the operator that the pods are no longer watched. Returns when that is done, or after `limit`.
  void leave(Seconds limit);

 private:
  struct Entry {
    LocalPod pod;
    bool is_deleted = false;
    bool is_read_to_end = false;
    std::unique_ptr<PluginVolume> volume;
    std::unique_ptr<PodWatcher> watcher;  // it uses `volume`, and so ends first
  };

  void reconcile();
  void reconcile_watcher(Entry& entry);
  void reconcile_volume(Entry& entry);
  std::size_t watchers() const;

  const Options options_;
  const WatcherServices& services_;
  prometheus::Gauge& watched_ =
      services_.metrics.gauges("agent_watched_pods", "Pods without a sidecar that this agent watches.").Add({});
  std::mutex mutex_;
  jobs::WatchedNamespaces namespaces_;
  std::optional<protocol::WatcherSettings> settings_;
  bool is_leaving_ = false;
  std::map<std::string, Entry> entries_;  // by UID
};

}  // namespace whichrank::agent
