#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/json.h"

namespace whichrank::jobs {

struct Pod;

// The ResourceClaims that the pod's containers use, each once. One that is yet to be made from a template has no name.
std::vector<std::string> claims_of(const Json& pod);

// How many GPUs each of DRA's ResourceClaims holds. A pod's own object does not say.
class DeviceClaims {
 public:
  void changed(const Json& claim);
  void deleted(const std::string& uid);

  // All of the pod's GPUs. Empty while one of its claims is not known.
  std::optional<double> gpus_of(const Pod& pod) const;

 private:
  struct Claim {
    std::string uid;
    double gpus = 0;  // for each pod that shares it
  };

  std::map<std::pair<std::string, std::string>, Claim> claims_;  // by namespace and name
};

}  // namespace whichrank::jobs
