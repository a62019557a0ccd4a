#pragma once

#include <map>
#include <mutex>

#include "lib/jobs/pod.h"

namespace whichrank::op {

// Keeps a job's new pods off the nodes that have just blocked or failed it. Every replica learns that from its watches.
// Safe in several threads at once.
class Steering {
 public:
  void pod_changed(const jobs::Pod& pod, WallTime now);
  void diagnosis_changed(const Json& object, WallTime now);

  // The JSON Patch for a pod that is being created; it may be empty.
  Json patch_for(const Json& pod, const std::string& kube_namespace, WallTime now) const;

 private:
  void remember(const std::string& job, const std::string& node, WallTime at, WallTime now);

  mutable std::mutex mutex_;
  std::map<std::string, std::map<std::string, WallTime>> avoided_;  // by job, then node
};

}  // namespace whichrank::op
