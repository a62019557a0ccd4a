#pragma once

#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/jobs/nccl_plugin.h"
#include "lib/jobs/watching.h"
#include "lib/kube/pod_authenticator.h"
#include "lib/protocol/node.h"

namespace whichrank::agent {

// The little that the agent keeps of a job's pod on its node.
struct LocalPod {
  kube::Caller identity;
  jobs::OptIn opt_in = jobs::OptIn::no;
  bool has_sidecar = false;
  bool has_plugin_volume = false;  // one that the agent must fill
  bool uses_gpus = false;
  bool has_started = false;  // one of its containers has
  bool is_being_deleted = false;
  bool has_ended = false;
  WallTime changed_at;  // when it last became Ready or ceased to be

  std::vector<std::string> containers;  // that run the job
  std::vector<std::string> variables;   // NAME=VALUE, of those that tell its place in the job
  std::string no_plugin;                // why it has none, if its object shows that
};

LocalPod local_pod_of(const Json& object);

// How `whichrank-sidecar` is started for the pod. `counters` is the plugin's folder, or empty.
struct WatcherCommand {
  std::vector<std::string> arguments;
  std::vector<std::string> variables;
};
WatcherCommand watcher_command(const LocalPod& pod, const protocol::WatcherSettings& settings,
                               const std::string& counters);

}  // namespace whichrank::agent
