#pragma once

#include <functional>

#include "lib/base/clock.h"
#include "lib/checks/rdma_ends.h"

// Which tests the preflight makes with other nodes, and in which order. It does no I/O of its own.
namespace whichrank::checks {

struct FabricAccess {
  // One test of each end with that node's agent.
  std::function<Result<FabricTests::WithNode>(const std::string& node, const std::vector<EndChoice>& ends)> test;
  // The operator's test between two other nodes.
  std::function<std::vector<fabric::Measurement>(const std::string& node, const std::string& other)> witness;
  std::function<SteadyTime()> now;
  std::function<void(Seconds)> wait;
};

// A healthy pod makes one test, with the first of `nodes`. A port that fails is tried with that node's other ports, and
// then with the second node. One that would block the pod is tried again for as long as NCCL would retry.
FabricTests run_fabric_tests(const Inputs& inputs, const std::vector<std::string>& nodes, const FabricAccess& access);

// Whether the ports of the two other nodes that answered the pod's port number `i` passed the operator's test.
bool partners_reach_each_other(const FabricTests& tests, std::size_t i);

// Whether the tests prove that the pod's port number `i` is at fault, and that the job needs it.
bool is_cut_off(const Inputs& inputs, const FabricTests& tests, std::size_t i);

}  // namespace whichrank::checks
