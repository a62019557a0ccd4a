#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/cluster/kubectl.h"
#include "lib/jobs/device_claims.h"
#include "lib/jobs/pod.h"

namespace whichrank::cli {

struct GpuPod {
  jobs::Pod pod;
  Json object;  // as ItemReader leaves it
};

// The pods that the user may list and that may be of a GPU job: those that ask for GPUs, and their launchers.
class GpuPods {
 public:
  // With `everywhere`, of all namespaces, or else of as many as the user may list.
  static Result<GpuPods> list(const Kubectl& kubectl, bool everywhere);

  // Takes some seconds, and then has what changed. After an error the pods are as they were, and the notes say so.
  void follow();

  const std::map<std::string, GpuPod>& by_uid() const { return pods_; }
  const jobs::DeviceClaims& claims() const { return claims_; }
  bool is_of_all_namespaces() const { return namespaces_ == std::vector<std::string>{""}; }

  // Sentences on what is missing.
  std::vector<std::string> notes() const;

 private:
  explicit GpuPods(Kubectl kubectl) : kubectl_(std::move(kubectl)) {}

  // Passes over those in which the user may not list pods, unless that is all of them.
  Result<> list_in(const std::vector<std::string>& namespaces);
  Result<> list_where_allowed();
  Result<> watch();
  void list_claims();

  Kubectl kubectl_;
  std::vector<std::string> namespaces_;  // "" is all
  std::map<std::string, GpuPod> pods_;
  jobs::DeviceClaims claims_;
  std::string version_;  // from which a watch can go on; empty if none can
  SteadyTime listed_at_;
  std::optional<SteadyTime> claims_listed_at_;
  WallTime current_at_;
  std::string scope_note_;
  std::string claims_note_;
  std::string trouble_;
};

}  // namespace whichrank::cli
