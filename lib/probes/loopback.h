#pragma once

#include <vector>

#include "lib/probes/rdma_endpoint.h"

namespace whichrank::probes {

// A reliable connection from an RDMA port to itself. All of it throws kernels::Failure.
class Loopback {
 public:
  // Small, so that only a memlock limit that no job could live with refuses it.
  static constexpr std::size_t kBytes = 64 << 10;

  explicit Loopback(const RdmaTarget& target);

  // Host memory, or GPU memory by way of a peer-memory module.
  Owned<ibv_mr> register_memory(kernels::Address address) const;
  Owned<ibv_mr> register_dma_buf(int descriptor, kernels::Address address) const;

  // Writes kBytes from `source`, which holds `pattern`, to host memory, and verifies them there.
  void transfer(const ibv_mr& source, kernels::Address address, kernels::Pattern pattern, Seconds timeout);

 private:
  std::vector<kernels::Cell> received_;
  RdmaPortHandle port_;
  Owned<ibv_mr> destination_;
  RdmaEndpoint sender_;
  RdmaEndpoint receiver_;
};

}  // namespace whichrank::probes
