#pragma once

#include <chrono>
#include <functional>

namespace whichrank::sidecar {

// Runs `work` in a child process, and again whenever that ends. If the container ended instead, its pod would be
// NotReady for a while, and LeaderWorkerSet and Kubeflow would count the restart against the job.
//
// SIGTERM is passed on, and this returns once the child has ended, or been killed after `stop_within`. The kubelet's
// own SIGKILL would leave exit code 137, which a Job's podFailurePolicy takes for the job's.
//
// Call before starting any thread.
void supervise(const std::function<int()>& work, std::chrono::milliseconds stop_within);

}  // namespace whichrank::sidecar
