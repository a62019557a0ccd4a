#include "lib/probes/loopback.h"

#include <fmt/core.h>

#include "lib/probes/gpu.h"

namespace whichrank::probes {
namespace {

constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

}  // namespace

Loopback::Loopback(const RdmaTarget& target)
    : received_(kBytes / sizeof(kernels::Cell)),
      port_(target),
      destination_(register_memory(reinterpret_cast<Address>(received_.data()))),
      sender_(port_, 1),
      receiver_(port_, 1) {
  sender_.connect(receiver_.address(), {.pkey_index = target.pkey_index});
  receiver_.connect(sender_.address(), {.pkey_index = target.pkey_index});
}

Owned<ibv_mr> Loopback::register_memory(Address address) const {
  return port_.register_memory(address, kBytes, kAccess);
}

Owned<ibv_mr> Loopback::register_dma_buf(int descriptor, Address address) const {
  return port_.register_dma_buf(descriptor, address, kBytes, kAccess);
}

void Loopback::transfer(const ibv_mr& source, Address address, Pattern pattern, Seconds timeout) {
  sender_.post(IBV_WR_RDMA_WRITE, source, address, kBytes,
               {reinterpret_cast<Address>(received_.data()), destination_->rkey});
  sender_.wait(timeout);
  for (std::size_t i = 0; i < received_.size(); ++i) {
    if (received_[i].low != pattern.at(i).low || received_[i].high != pattern.at(i).high) {
      throw Failure(Outcome::wrong_data, fmt::format("wrong data arrived near byte {:#x}", i * sizeof(kernels::Cell)));
    }
  }
}

}  // namespace whichrank::probes
