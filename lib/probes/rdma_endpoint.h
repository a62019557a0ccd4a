#pragma once

#include <infiniband/verbs.h>

#include <memory>
#include <string>

#include "kernels/abi.h"
#include "lib/base/clock.h"

// Verbs, as far as the probes need them. All of it throws kernels::Failure.
namespace whichrank::probes {

struct RdmaTarget {
  std::string device;
  int port = 1;
  int gid_index = -1;  // negative on InfiniBand
  int pkey_index = 0;
  std::string name() const { return device + ":" + std::to_string(port); }
};

template <typename T>
using Owned = std::unique_ptr<T, int (*)(T*)>;

// An open port, with a protection domain of its own.
class RdmaPortHandle {
 public:
  explicit RdmaPortHandle(RdmaTarget target);

  // Host memory, or GPU memory by way of a peer-memory module.
  Owned<ibv_mr> register_memory(kernels::Address address, std::size_t bytes, int access) const;
  Owned<ibv_mr> register_dma_buf(int descriptor, kernels::Address address, std::size_t bytes, int access) const;

  // 0 if the table has no such entry.
  int pkey_at(int index) const;

 private:
  friend class RdmaEndpoint;

  RdmaTarget target_;
  ibv_port_attr link_{.max_mtu = IBV_MTU_256, .active_mtu = IBV_MTU_256};
  Owned<ibv_context> context_{nullptr, nullptr};
  Owned<ibv_pd> domain_{nullptr, nullptr};
};

struct RdmaAddress {
  std::uint32_t queue_pair = 0;
  std::uint16_t lid = 0;
  ibv_gid gid{};
  ibv_mtu mtu = IBV_MTU_256;
};

// As NCCL_IB_PKEY, NCCL_IB_TC and NCCL_IB_SL.
struct RdmaRoute {
  int pkey_index = 0;
  int traffic_class = 0;
  int service_level = 0;
};

// One end of a reliable connection.
class RdmaEndpoint {
 public:
  RdmaEndpoint(const RdmaPortHandle& port, int depth);

  RdmaAddress address() const;
  // With the smaller of the two MTUs, as NCCL does. A peer to which there is no route is Outcome::hung.
  void connect(const RdmaAddress& remote, RdmaRoute route);

  struct Remote {
    kernels::Address address = 0;
    std::uint32_t key = 0;
  };
  void post(ibv_wr_opcode operation, const ibv_mr& local, kernels::Address address, std::size_t bytes, Remote remote);

  // How many requests have completed since the last call.
  int poll();
  // For one request.
  void wait(Seconds timeout);

 private:
  const RdmaPortHandle& port_;
  Owned<ibv_cq> completions_{nullptr, nullptr};
  Owned<ibv_qp> pair_{nullptr, nullptr};
};

}  // namespace whichrank::probes
