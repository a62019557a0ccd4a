#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>
#include <vector>

#include "kernels/abi.h"
#include "lib/base/clock.h"

namespace whichrank::probes {

struct RdmaTarget {
  std::string device;
  int port = 1;
  int gid_index = -1;  // negative on InfiniBand
  int pkey_index = 0;
  std::string name() const { return device + ":" + std::to_string(port); }
};

// A reliable connection from an RDMA port to itself. All of it throws kernels::Failure.
class Loopback {
 public:
  // Small, so that only a memlock limit that no job could live with refuses it.
  static constexpr std::size_t kBytes = 64 << 10;

  template <typename T>
  using Owned = std::unique_ptr<T, int (*)(T*)>;

  explicit Loopback(const RdmaTarget& target);

  // Host memory, or GPU memory by way of a peer-memory module.
  Owned<ibv_mr> register_memory(kernels::Address address) const;
  Owned<ibv_mr> register_dma_buf(int descriptor, kernels::Address address) const;

  // Writes kBytes from `source`, which holds `pattern`, to host memory, and verifies them there.
  void transfer(const ibv_mr& source, kernels::Address address, kernels::Pattern pattern, Seconds timeout);

 private:
  Owned<ibv_qp> create_queue_pair() const;
  void connect(ibv_qp& own, const ibv_qp& other, const RdmaTarget& target) const;

  std::vector<kernels::Cell> received_;
  Owned<ibv_context> context_{nullptr, nullptr};
  Owned<ibv_pd> domain_{nullptr, nullptr};
  Owned<ibv_cq> completions_{nullptr, nullptr};
  Owned<ibv_mr> destination_{nullptr, nullptr};
  Owned<ibv_qp> sender_{nullptr, nullptr};
  Owned<ibv_qp> receiver_{nullptr, nullptr};
};

}  // namespace whichrank::probes
