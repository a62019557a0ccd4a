#pragma once

#include <functional>
#include <stop_token>
#include <string>

#include "lib/kube/api.h"

namespace whichrank::kube {

// None of these may call the API server.
struct WatchHandlers {
  std::function<void(const Json& object)> changed;
  std::function<void(const std::string& uid)> deleted;  // also for what vanished while the watch was broken
  std::function<void()> listed;                         // after each complete list
  std::function<void(const std::string& message)> error;
};

// Lists and then watches a collection until asked to stop, through timeouts, restarts and 410 Gone.
// `path` may end in a query, such as a field selector.
void watch(const Api& api, const std::string& path, const std::string& label_selector, const WatchHandlers& handlers,
           const std::stop_token& stop);

}  // namespace whichrank::kube
