#pragma once

#include <string>

#include "lib/base/json.h"

namespace whichrank::jobs {

// What the chart chose, and where the injected containers find the operator and the agent.
struct InjectionSettings {
  std::string image;
  std::string rocm_image;  // for the preflight of pods with AMD GPUs, if set
  std::string operator_address;
  std::string agent_address;
  std::string ca_pem;
  std::string preflight_config;
  std::string rules;
  int network_seconds = 2;
  int metrics_port = 19750;
  bool add_evidence = true;
  bool quote_logs = true;
  bool detect_stalls = true;
  std::string ras = "after-failure";
  Json sidecar_resources = {{"cpu", "200m"}, {"memory", "128Mi"}};
};

// The JSON Patch that adds the preflight and the sidecar; empty for a pod that needs or wants neither, or has them.
Json injection_patch(const Json& pod, const InjectionSettings& settings, const Json& limit_ranges = {});

}  // namespace whichrank::jobs
