#pragma once

#include <map>
#include <string>

#include "lib/base/json.h"

// Which pods are watched, and by whom. The webhook, the operator, the agent and the command line all ask here.
namespace whichrank::jobs {

// It uses GPUs or launches pods that do, and has not opted out.
bool is_job_pod(const Json& pod);

bool has_sidecar(const Json& pod);

// What a pod's own object says of whether it is watched.
enum class OptIn { no, if_namespace_has, yes };
OptIn opt_in_of(const Json& pod);

// The namespaces that have opted in.
class WatchedNamespaces {
 public:
  // As for the webhook, nothing in kube-system or in the chart's namespace is watched.
  explicit WatchedNamespaces(std::string charts_namespace) : charts_namespace_(std::move(charts_namespace)) {}

  void changed(const Json& object);
  void deleted(const std::string& uid);

  bool watches(OptIn opt_in, const std::string& kube_namespace) const;

 private:
  std::string charts_namespace_;
  std::map<std::string, std::string> uids_;  // by name
};

}  // namespace whichrank::jobs
