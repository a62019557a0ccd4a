#include "lib/probes/loopback.h"

#include <fmt/core.h>
#include <sys/resource.h>

#include <system_error>
#include <thread>

#include "lib/probes/gpu.h"

namespace whichrank::probes {
namespace {

constexpr int kAccess = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;

[[noreturn]] void give_up(const char* call, int error) {
  constexpr rlim_t kAmple = 64 << 20;
  rlimit limit{};
  const bool limited = ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0 && limit.rlim_cur < kAmple;
  // Under a limit of zero, the kernel answers EPERM.
  const bool memlock = limited && (error == ENOMEM || (error == EPERM && limit.rlim_cur == 0));
  throw Failure(memlock ? Outcome::memlock : Outcome::refused,
                fmt::format("{} gave '{}'", call, std::generic_category().message(error)));
}

template <typename T>
Loopback::Owned<T> own(const char* call, T* created, int (*destroy)(T*)) {
  if (created == nullptr) give_up(call, errno);
  return {created, destroy};
}

void modify(ibv_qp& pair, ibv_qp_attr attributes, int mask) {
  if (const int error = ibv_modify_qp(&pair, &attributes, IBV_QP_STATE | mask)) give_up("ibv_modify_qp", error);
}

Loopback::Owned<ibv_context> open_device(const std::string& name) {
  int count = 0;
  const std::unique_ptr<ibv_device*, void (*)(ibv_device**)> devices(ibv_get_device_list(&count), ibv_free_device_list);
  for (int i = 0; i < count; ++i) {
    if (name != ibv_get_device_name(devices.get()[i])) continue;
    if (ibv_context* context = ibv_open_device(devices.get()[i])) return {context, ibv_close_device};
  }
  throw Failure(Outcome::unsupported, "our verbs provider cannot open it");
}

}  // namespace

Loopback::Loopback(const RdmaTarget& target) : received_(kBytes / sizeof(kernels::Cell)) {
  context_ = open_device(target.device);
  domain_ = own("ibv_alloc_pd", ibv_alloc_pd(context_.get()), ibv_dealloc_pd);
  completions_ = own("ibv_create_cq", ibv_create_cq(context_.get(), 4, nullptr, nullptr, 0), ibv_destroy_cq);
  destination_ = register_memory(reinterpret_cast<Address>(received_.data()));
  sender_ = create_queue_pair();
  receiver_ = create_queue_pair();
  connect(*sender_, *receiver_, target);
  connect(*receiver_, *sender_, target);
}

Loopback::Owned<ibv_qp> Loopback::create_queue_pair() const {
  ibv_qp_init_attr attributes{.send_cq = completions_.get(),
                              .recv_cq = completions_.get(),
                              .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
                              .qp_type = IBV_QPT_RC};
  return own("ibv_create_qp", ibv_create_qp(domain_.get(), &attributes), ibv_destroy_qp);
}

void Loopback::connect(ibv_qp& own, const ibv_qp& other, const RdmaTarget& target) const {
  const auto port = static_cast<std::uint8_t>(target.port);
  ibv_port_attr link{.max_mtu = IBV_MTU_256, .active_mtu = IBV_MTU_256};
  if (const int error = ibv_query_port(context_.get(), port, &link)) give_up("ibv_query_port", error);
  ibv_ah_attr path{.dlid = link.lid, .port_num = port};
  if (link.link_layer == IBV_LINK_LAYER_ETHERNET || (link.flags & IBV_QPF_GRH_REQUIRED) != 0) {
    path.is_global = 1;
    path.grh.sgid_index = static_cast<std::uint8_t>(std::max(target.gid_index, 0));
    path.grh.hop_limit = 255;
    if (ibv_query_gid(context_.get(), port, path.grh.sgid_index, &path.grh.dgid) != 0) give_up("ibv_query_gid", errno);
  }
  modify(own,
         {.qp_state = IBV_QPS_INIT,
          .path_mtu = link.active_mtu,
          .qp_access_flags = kAccess,
          .pkey_index = static_cast<std::uint16_t>(target.pkey_index),
          .port_num = port},
         IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS);
  modify(
      own,
      {.qp_state = IBV_QPS_RTR,
       .path_mtu = link.active_mtu,
       .dest_qp_num = other.qp_num,
       .ah_attr = path,
       .max_dest_rd_atomic = 1,
       .min_rnr_timer = 12},
      IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN | IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER);
  // Seven retries, 67 ms apart.
  modify(own,
         {.qp_state = IBV_QPS_RTS,
          .path_mtu = link.active_mtu,
          .max_rd_atomic = 1,
          .timeout = 14,
          .retry_cnt = 7,
          .rnr_retry = 7},
         IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN | IBV_QP_MAX_QP_RD_ATOMIC);
}

Loopback::Owned<ibv_mr> Loopback::register_memory(Address address) const {
  return own("ibv_reg_mr", ibv_reg_mr(domain_.get(), reinterpret_cast<void*>(address), kBytes, kAccess), ibv_dereg_mr);
}

Loopback::Owned<ibv_mr> Loopback::register_dma_buf(int descriptor, Address address) const {
  return own("ibv_reg_dmabuf_mr", ibv_reg_dmabuf_mr(domain_.get(), 0, kBytes, address, descriptor, kAccess),
             ibv_dereg_mr);
}

void Loopback::transfer(const ibv_mr& source, Address address, Pattern pattern, Seconds timeout) {
  ibv_sge piece{.addr = address, .length = kBytes, .lkey = source.lkey};
  ibv_send_wr request{.sg_list = &piece, .num_sge = 1, .opcode = IBV_WR_RDMA_WRITE, .send_flags = IBV_SEND_SIGNALED};
  request.wr.rdma = {.remote_addr = reinterpret_cast<Address>(received_.data()), .rkey = destination_->rkey};
  ibv_send_wr* refused = nullptr;
  if (const int error = ibv_post_send(sender_.get(), &request, &refused)) give_up("ibv_post_send", error);

  ibv_wc completion{};
  for (const Clock::time_point deadline = after(timeout);; std::this_thread::sleep_for(100us)) {
    const bool late = Clock::now() > deadline;
    const int count = ibv_poll_cq(completions_.get(), 1, &completion);
    if (count < 0) give_up("ibv_poll_cq", EIO);
    if (count > 0) break;
    if (late) throw Failure(Outcome::hung, fmt::format("it had not completed after {:g} s", timeout.count()));
  }
  if (completion.status != IBV_WC_SUCCESS) {
    throw Failure(
        completion.status == IBV_WC_RETRY_EXC_ERR ? Outcome::hung : Outcome::hardware_error,
        fmt::format("it completed with status {} ({}), vendor error {:#x}", static_cast<int>(completion.status),
                    ibv_wc_status_str(completion.status), completion.vendor_err));
  }
  for (std::size_t i = 0; i < received_.size(); ++i) {
    if (received_[i].low != pattern.at(i).low || received_[i].high != pattern.at(i).high) {
      throw Failure(Outcome::wrong_data, fmt::format("wrong data arrived near byte {:#x}", i * sizeof(kernels::Cell)));
    }
  }
}

}  // namespace whichrank::probes
