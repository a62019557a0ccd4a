#include "lib/probes/rdma_endpoint.h"

#include <endian.h>
#include <fmt/core.h>
#include <sys/resource.h>

#include <array>
#include <system_error>
#include <thread>

#include "lib/probes/gpu.h"

namespace whichrank::probes {
namespace {

constexpr Seconds kSpinTime = 200us;  // a healthy card has answered by then

[[noreturn]] void give_up(const char* call, int error) {
  constexpr rlim_t kAmple = 64 << 20;
  rlimit limit{};
  const bool limited = ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < kAmple;
  // Under a limit of zero, the kernel answers EPERM.
  const bool memlock = limited && (error == ENOMEM || (error == EPERM && limit.rlim_cur == 0));
  const bool has_no_route = error == ETIMEDOUT || error == ENETUNREACH || error == EHOSTUNREACH;
  throw Failure(memlock        ? Outcome::memlock
                : has_no_route ? Outcome::hung
                               : Outcome::refused,
                fmt::format("{} gave '{}'", call, std::generic_category().message(error)));
}

template <typename T>
Owned<T> own(const char* call, T* created, int (*destroy)(T*)) {
  if (created == nullptr) give_up(call, errno);
  return {created, destroy};
}

void modify(ibv_qp& pair, ibv_qp_attr attributes, int mask) {
  if (const int error = ibv_modify_qp(&pair, &attributes, IBV_QP_STATE | mask)) give_up("ibv_modify_qp", error);
}

Owned<ibv_context> open_device(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(&count), ibv_free_device_list);
  for (int i = 0; i < count; ++i) {
    if (name != ibv_get_device_name(devices.get()[i])) continue;
    if (ibv_context* context = ibv_open_device(devices.get()[i])) return {context, ibv_close_device};
    throw Failure(Outcome::unsupported,
                  fmt::format("ibv_open_device gave '{}'", std::generic_category().message(errno)));
  }
  // The caller has seen its device file, so libibverbs left it out for want of a driver.
  throw Failure(Outcome::unsupported, "whichrank's libibverbs has no provider for this kind of card");
}

}  // namespace

RdmaPortHandle::RdmaPortHandle(RdmaTarget target) : target_(std::move(target)), context_(open_device(target_.device)) {
  domain_ = own("ibv_alloc_pd", ibv_alloc_pd(context_.get()), ibv_dealloc_pd);
  const auto port = static_cast<std::uint8_t>(target_.port);
  if (const int error = ibv_query_port(context_.get(), port, &link_)) give_up("ibv_query_port", error);
}

Owned<ibv_mr> RdmaPortHandle::register_memory(Address address, std::size_t bytes, int access) const {
  // In parentheses, past the macro that would ask for a newer function when `access` is no constant.
  return own("ibv_reg_mr", (ibv_reg_mr)(domain_.get(), reinterpret_cast<void*>(address), bytes, access), ibv_dereg_mr);
}

Owned<ibv_mr> RdmaPortHandle::register_dma_buf(int descriptor, Address address, std::size_t bytes, int access) const {
  return own("ibv_reg_dmabuf_mr", ibv_reg_dmabuf_mr(domain_.get(), 0, bytes, address, descriptor, access),
             ibv_dereg_mr);
}

int RdmaPortHandle::pkey_at(int index) const {
  __be16 pkey = 0;
  return ibv_query_pkey(context_.get(), static_cast<std::uint8_t>(target_.port), index, &pkey) == 0 ? be16toh(pkey) : 0;
}

RdmaEndpoint::RdmaEndpoint(const RdmaPortHandle& port, int depth) : port_(port) {
  completions_ =
      own("ibv_create_cq", ibv_create_cq(port.context_.get(), depth + 1, nullptr, nullptr, 0), ibv_destroy_cq);
  ibv_qp_init_attr attributes{
      .send_cq = completions_.get(),
      .recv_cq = completions_.get(),
      .cap = {.max_send_wr = static_cast<std::uint32_t>(depth), .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
  pair_ = own("ibv_create_qp", ibv_create_qp(port.domain_.get(), &attributes), ibv_destroy_qp);
}

RdmaAddress RdmaEndpoint::address() const {
  RdmaAddress address{.queue_pair = pair_->qp_num, .lid = port_.link_.lid, .mtu = port_.link_.active_mtu};
  const RdmaTarget& target = port_.target_;
  if (ibv_query_gid(port_.context_.get(), static_cast<std::uint8_t>(target.port), std::max(target.gid_index, 0),
                    &address.gid) != 0) {
    give_up("ibv_query_gid", errno);
  }
  return address;
}

void RdmaEndpoint::connect(const RdmaAddress& remote, RdmaRoute route) {
  const ibv_port_attr& link = port_.link_;
  const auto port = static_cast<std::uint8_t>(port_.target_.port);
  const ibv_mtu mtu = std::min(link.active_mtu, remote.mtu);
  constexpr int kServiceLevelBits = 0xf;
  ibv_ah_attr path{
      .dlid = remote.lid, .sl = static_cast<std::uint8_t>(route.service_level & kServiceLevelBits), .port_num = port};
  if (link.link_layer == IBV_LINK_LAYER_ETHERNET || (link.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    path.is_global = 1;
    path.grh = {.dgid = remote.gid,
                .sgid_index = static_cast<std::uint8_t>(std::max(port_.target_.gid_index, 0)),
                .hop_limit = 255,
                .traffic_class = static_cast<std::uint8_t>(route.traffic_class)};
  }
  modify(*pair_,
         {.qp_state = IBV_QPS_INIT,
          .path_mtu = mtu,
          .qp_access_flags = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ,
          .pkey_index = static_cast<std::uint16_t>(route.pkey_index),
          .port_num = port},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify(
      *pair_,
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = mtu,
       .dest_qp_num = remote.queue_pair,
       .ah_attr = path,
       .max_dest_rd_atomic = 1,
       .min_rnr_timer = 12},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  // Seven retries, 67 ms apart.
  modify(*pair_,
         {.qp_state = IBV_QPS_RTS, .path_mtu = mtu, .max_rd_atomic = 1, .timeout = 14, .retry_cnt = 7, .rnr_retry = 7},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

void RdmaEndpoint::post(ibv_wr_opcode operation, const ibv_mr& local, Address address, std::size_t bytes,
                        Remote remote) {
  ibv_sge piece{.addr = address, .length = static_cast<std::uint32_t>(bytes), .lkey = local.lkey};
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = operation, .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma = {.remote_addr = remote.address, .rkey = remote.key};
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(pair_.get(), &request, &refused)) give_up("ibv_post_send", error);
}

int RdmaEndpoint::poll() {
  std::array<ibv_wc, 16> completions{};
  const int count = ibv_poll_cq(completions_.get(), completions.size(), completions.data());
  if (count < 0) give_up("ibv_poll_cq", EIO);
  for (int i = 0; i < count; ++i) {
    const ibv_wc& completion = completions.at(i);
    if (completion.status == IBV_WC_SUCCESS) continue;
    throw Failure(
        completion.status == IBV_WC_RETRY_EXC_ERR ? Outcome::hung : Outcome::hardware_error,
        fmt::format("it completed with status {} ({}), vendor error {:#x}", static_cast<int>(completion.status),
                    ibv_wc_status_str(completion.status), completion.vendor_err));
  }
  return count;
}

void RdmaEndpoint::wait(Seconds timeout) {
  for (const SteadyTime began = steady_now();;) {
    const Seconds waited = steady_now() - began;
    if (poll() > 0) return;
    if (waited > timeout)
      throw Failure(Outcome::hung, fmt::format("it had not completed after {:g} s", timeout.count()));
    if (waited > kSpinTime) std::this_thread::sleep_for(100us);
  }
}

}  // namespace whichrank::probes
