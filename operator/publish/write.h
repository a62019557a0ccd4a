#pragma once

#include <atomic>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/kube/event.h"

namespace whichrank::op {

// A change to the cluster, decided but not yet made.
struct Write {
  static constexpr int kPending = -1;

  enum class Verb { create, evict, apply, strategic_patch, merge_patch, remove, event };

  // When the budget is short, the earlier go first.
  enum class Priority { diagnosis, culprit, event, waiting_pod, routine };

  Verb verb = Verb::strategic_patch;
  Priority priority = Priority::routine;
  std::string key;   // a queued write is replaced by a later one with its key
  std::string path;  // for an Event whose object's UID is unknown, where to look it up
  Json body;
  std::optional<kube::Event> event;
  bool notify = false;                                    // a Diagnosis that is news, for the outgoing webhook
  std::optional<std::weak_ptr<std::atomic<int>>> status;  // where its WriteSlot, if it has one, reads the result

  // False once its planner has given it up.
  bool is_wanted() const { return !status || !status->expired(); }
  // The API server's answer.
  void report(int http_status) const {
    if (const auto result = status ? status->lock() : nullptr) *result = http_status;
  }
};

using Writes = std::vector<Write>;

inline void append(Writes& writes, Writes more) {
  for (Write& write : more) writes.push_back(std::move(write));
}

inline Write event_write(kube::Event event, Write::Priority priority = Write::Priority::event) {
  std::string key = "event/" + event.about.kube_namespace + "/" + event.about.name + event.about.uid + "/" + event.key;
  return {.verb = Write::Verb::event, .priority = priority, .key = std::move(key), .event = std::move(event)};
}

}  // namespace whichrank::op
