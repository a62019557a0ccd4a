#include "agent/node_pods.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>

#include "lib/base/daemon.h"
#include "lib/host/ranks/processes.h"

namespace whichrank::agent {
namespace {

// A pod may end before its watcher has started, or while the agent restarts. After this its verdict has been given.
constexpr Seconds kLastReadingAfterEnd = 1min;
constexpr Seconds kLeavingPoll = 50ms;

}  // namespace

void NodePods::pod_changed(const Json& object) {
  const std::string uid = json_string(object, {"metadata", "uid"});
  const std::lock_guard lock(mutex_);
  if (jobs::opt_in_of(object) == jobs::OptIn::no && !entries_.contains(uid)) return;
  entries_[uid].pod = local_pod_of(object);
  reconcile();
}

void NodePods::pod_deleted(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  if (const auto entry = entries_.find(uid); entry != entries_.end()) entry->second.is_deleted = true;
  reconcile();
}

void NodePods::namespace_changed(const Json& object) {
  const std::lock_guard lock(mutex_);
  namespaces_.changed(object);
  reconcile();
}

void NodePods::namespace_deleted(const std::string& uid) {
  const std::lock_guard lock(mutex_);
  namespaces_.deleted(uid);
  reconcile();
}

void NodePods::configure(protocol::WatcherSettings settings) {
  const std::lock_guard lock(mutex_);
  settings_ = std::move(settings);
  reconcile();
}

void NodePods::sweep() {
  const std::lock_guard lock(mutex_);
  reconcile();
}

void NodePods::leave(Seconds limit) {
  for (const SteadyTime deadline = steady_now() + limit; steady_now() < deadline; sleep_for(kLeavingPoll)) {
    const std::lock_guard lock(mutex_);
    is_leaving_ = true;
    reconcile();
    if (watchers() == 0) return;
  }
}

std::size_t NodePods::watchers() const {
  return std::ranges::count_if(entries_, [](const auto& entry) { return entry.second.watcher != nullptr; });
}

void NodePods::reconcile() {
  for (Entry& entry : std::views::values(entries_)) {
    if (entry.watcher && entry.watcher->has_stopped()) {
      entry.watcher.reset();
      entry.is_read_to_end = entry.pod.has_ended;
    }
    reconcile_volume(entry);
    reconcile_watcher(entry);
  }
  std::erase_if(entries_, [](const auto& entry) {
    return entry.second.is_deleted && !entry.second.watcher && !entry.second.volume;
  });
  watched_.Set(static_cast<double>(watchers()));
}

void NodePods::reconcile_volume(Entry& entry) {
  const bool is_wanted = entry.pod.has_plugin_volume && !entry.pod.has_ended && !entry.is_deleted;
  if (is_wanted && !entry.volume) {
    const std::string uid = entry.pod.identity.uid;
    entry.volume = std::make_unique<PluginVolume>(
        uid, [uid] { return host::processes_by_pod()[uid]; },
        [this](const std::string& why) { services_.metrics.error("plugin", "a pod gets no NCCL plugin: " + why); });
  }
  if (is_wanted || !entry.volume || entry.watcher) return;
  entry.volume->stop();
  if (entry.volume->has_stopped()) entry.volume.reset();
}

void NodePods::reconcile_watcher(Entry& entry) {
  const LocalPod& pod = entry.pod;
  const bool is_ours = !pod.has_sidecar && !is_leaving_ && namespaces_.watches(pod.opt_in, pod.identity.kube_namespace);
  const bool is_history =
      entry.is_deleted || entry.is_read_to_end || (pod.has_ended && pod.changed_at < wall_now() - kLastReadingAfterEnd);
  if (!entry.watcher && is_ours && settings_ && pod.has_started && !is_history) {
    if (watchers() >= options_.most_watchers) {
      return services_.metrics.error(
          "watcher", fmt::format("only {} pods are watched; raise agent.resources.limits.memory", watchers()));
    }
    entry.watcher = std::make_unique<PodWatcher>(services_, pod, *settings_, options_.hidden_folders,
                                                 pod.has_ended ? nullptr : entry.volume.get());
  }
  if (!entry.watcher) return;
  if (!is_ours) entry.watcher->abandon();
  if (pod.is_being_deleted) entry.watcher->hurry();
  if (pod.has_ended || entry.is_deleted) entry.watcher->finish();
}

}  // namespace whichrank::agent
