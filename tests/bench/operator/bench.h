#pragma once

#include <functional>
#include <string>

#include "lib/kube/api.h"

namespace whichrank::bench {

struct Rig {
  kube::Api api;
  std::string ca_pem;  // of the operator
  int operator_pid = 0;
};

inline constexpr const char* kOperatorName = "whichrank.whichrank.svc";

// Throws unless the API server agreed.
Json must(kube::Reply reply);

void in_parallel(int count, int threads, const std::function<void(int)>& work);

// A pod as a training controller makes it.
Json training_pod(const std::string& job, int index);

// False if a pod was not told, or the operator took too much memory.
bool measure_failure(const Rig& rig, int pods);
void measure_webhook(const Rig& rig, int rounds);

}  // namespace whichrank::bench
