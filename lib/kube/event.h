#pragma once

#include <string>

#include "lib/kube/api.h"

namespace whichrank::kube {

struct ObjectRef {
  std::string api_version = "v1";
  std::string kind = "Pod";
  std::string kube_namespace;
  std::string name;
  std::string uid;
};

struct Event {
  ObjectRef about;
  std::string key;  // Events with one key about one object are posted once, by whichever process comes first
  std::string reason;
  std::string message;
  bool warning = true;
};

// An Event that is already there counts as posted.
Reply post_event(const Api& api, const Event& event);

}  // namespace whichrank::kube
