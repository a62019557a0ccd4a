#pragma once

#include <string>
#include <vector>

#include "lib/base/json.h"
#include "lib/jobs/evidence.h"
#include "lib/jobs/nccl_plugin.h"
#include "lib/jobs/sidecar_resources.h"

namespace whichrank::jobs {

// What the chart chose, and where the injected containers find the operator and the agent.
struct InjectionSettings {
  std::string image;
  std::string rocm_image;                   // for the preflight of pods with AMD GPUs, if set
  std::vector<std::string> pull_secrets;    // the images need one of these; empty if any pod may pull them
  bool kubelets_check_pull_secrets = true;  // also for an image that the node has, as from Kubernetes 1.35
  std::string operator_address;
  std::string agent_address;
  std::string ca_pem;
  std::string preflight_config;
  std::string rules;
  int network_seconds = 2;
  int metrics_port = 19750;
  EvidencePolicy evidence = EvidencePolicy::pods_that_ask;
  bool always_add_volume = false;
  bool quote_logs = true;
  bool detect_stalls = true;
  PluginMode nccl_plugin = PluginMode::calls;
  std::string ras = "after-failure";
  SidecarSize sidecar;
};

// The JSON Patch that adds the preflight and the sidecar; empty for a pod that needs or wants neither, or has them.
// A container that could change the pod's fate is left out, and the pod gets a label and a note that say so.
Json injection_patch(const Json& pod, const InjectionSettings& settings, const NamespaceLimits& limits = {});

}  // namespace whichrank::jobs
