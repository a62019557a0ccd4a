#include "lib/probes/link_ends.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <optional>
#include <random>
#include <thread>

#include "lib/probes/gpu.h"

namespace whichrank::probes {
namespace {

using fabric::Delivery;
using fabric::Invitation;
using fabric::Measurement;

// As ib_write_bw's defaults, so that the figures compare.
constexpr std::size_t kBytes = 64 << 10;
constexpr int kDepth = 128;

constexpr int kLightWrites = 16;
constexpr Seconds kLightTime = 0.1s;
constexpr Seconds kBacklog = 0.1s;
constexpr int kLatencyWrites = 4;
constexpr Seconds kRequestTimeout = 3s;
constexpr int kPkeys = 128;
constexpr int kPartitionBits = 0x7fff;  // the top bit is full membership
constexpr int kSmallestMtu = 256;
constexpr int kLargestMtu = 4096;

struct alignas(4096) Words {
  std::array<std::uint64_t, kBytes / sizeof(std::uint64_t)> words{};
  bool operator==(const Words&) const = default;
};

template <typename Work>
void on_each(std::size_t count, const Work& work) {
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (std::size_t i = 0; i < count; ++i) threads.emplace_back([&work, i] { work(i); });
}

}  // namespace

class LinkEnds::End {
 public:
  End(const checks::EndChoice& choice, Role role) : pkey_index_(choice.pkey_index), own_(choice.invitation) {
    if (choice.port == nullptr) return;
    if (choice.port->verbs_node.empty())
      own_.error = "it has no verbs device; run `sudo modprobe ib_uverbs` on its node";
    attempt([&] {
      port_.emplace(
          RdmaTarget{choice.port->device, choice.port->number, choice.gid != nullptr ? choice.gid->index : -1});
      const int remote = role == Role::responder ? IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_REMOTE_READ : 0;
      region_ = port_->register_memory(address(), kBytes, IBV_ACCESS_LOCAL_WRITE | remote);
      const RdmaAddress at = endpoint_.emplace(*port_, role == Role::responder ? 1 : kDepth).address();
      std::array<char, INET6_ADDRSTRLEN> gid{};
      own_.gid = ::inet_ntop(AF_INET6, at.gid.raw, gid.data(), gid.size());
      own_.lid = at.lid;
      own_.pkey = port_->pkey_at(pkey_index_);
      own_.mtu = kSmallestMtu << (at.mtu - IBV_MTU_256);
      own_.queue_pair = at.queue_pair;
      if (role == Role::initiator) return;
      own_.key = region_->rkey;
      own_.address = address();
    });
  }

  const Invitation& invitation() const { return own_; }

  void answer(const Invitation& peer) {
    if (own_.error.empty() && !peer.error.empty()) own_.error = peer.error;
    attempt([&] {
      for (pkey_index_ = 0; (port_->pkey_at(pkey_index_) ^ peer.pkey) & kPartitionBits;) {
        if (++pkey_index_ == kPkeys)
          throw Failure(Outcome::unsupported, fmt::format("that node is not in partition {:#06x}", peer.pkey));
      }
      connect(peer);
    });
  }

  Measurement measure(const Invitation& peer, Seconds load_time) {
    Measurement measured{.port = own_.port,
                         .peer_port = peer.port,
                         .nominal_gigabits = std::min(own_.gigabits, peer.gigabits),
                         .mtu = own_.mtu,
                         .peer_mtu = peer.mtu};
    if (const Invitation& failed = own_.error.empty() ? peer : own_; !failed.error.empty()) {
      measured.result = failed.has_no_route ? Delivery::unreachable : Delivery::untested;
      measured.detail = failed.error;
      return measured;
    }
    // Each stage sets what its failure would mean.
    try {
      measured.result = Delivery::unreachable;
      connect(peer);
      Seconds quickest = kRequestTimeout;
      for (int i = 0; i < kLatencyWrites; ++i)
        quickest = std::min(quickest, transfer(IBV_WR_RDMA_WRITE, sizeof(std::uint64_t), peer));
      measured.microseconds = quickest / 1us;

      measured.result = Delivery::drops_large;
      std::ranges::generate(buffer_->words, std::mt19937_64(std::random_device()()));
      const auto written = std::make_unique<Words>(*buffer_);
      measured.gigabits = gigabits(1, transfer(IBV_WR_RDMA_WRITE, kBytes, peer));
      buffer_->words.fill(0);
      transfer(IBV_WR_RDMA_READ, kBytes, peer);

      measured.result = *buffer_ == *written ? Delivery::ok : Delivery::corrupts;
      load(peer, load_time, measured.gigabits);
    } catch (const Failure& failure) {
      if (failure.outcome != Outcome::hung && measured.result != Delivery::ok) measured.result = Delivery::untested;
      measured.detail = failure.what();
    }
    return measured;
  }

 private:
  static double gigabits(int writes, Seconds time) { return 8e-9 * kBytes * writes / time.count(); }

  Address address() const { return reinterpret_cast<Address>(buffer_.get()); }

  template <typename Work>
  void attempt(const Work& work) {
    try {
      if (own_.error.empty()) work();
    } catch (const Failure& failure) {
      own_.error = failure.what();
      own_.has_no_route = failure.outcome == Outcome::hung;
    }
  }

  void connect(const Invitation& peer) {
    const auto doublings =
        std::bit_width(static_cast<unsigned>(std::clamp(peer.mtu, kSmallestMtu, kLargestMtu) / kSmallestMtu));
    RdmaAddress remote{.queue_pair = peer.queue_pair,
                       .lid = static_cast<std::uint16_t>(peer.lid),
                       .mtu = static_cast<ibv_mtu>(doublings)};
    if (::inet_pton(AF_INET6, peer.gid.c_str(), remote.gid.raw) != 1)
      throw Failure(Outcome::refused, "the other end gave no GID");
    endpoint_->connect(remote, {pkey_index_, own_.traffic_class, own_.service_level});
  }

  Seconds transfer(ibv_wr_opcode operation, std::size_t bytes, const Invitation& peer) {
    const SteadyTime began = steady_now();
    endpoint_->post(operation, *region_, address(), bytes, {peer.address, peer.key});
    endpoint_->wait(kRequestTimeout);
    return steady_now() - began;
  }

  // Every write is waited for: Soft-RoCE can crash its kernel if a queue pair goes while its packets are queued. So on
  // a slow link only kBacklog's worth is posted.
  void load(const Invitation& peer, Seconds time, double& measured_gigabits) {
    const int most = time > 0s ? std::numeric_limits<int>::max() : kLightWrites;
    const SteadyTime began = steady_now();
    for (int posted = 0, completed = 0;;) {
      const Seconds elapsed = steady_now() - began;
      const bool has_more = posted < most && elapsed < std::max(time, kLightTime);
      if ((!has_more && completed == posted) || elapsed > time + kRequestTimeout) return;
      const double depth = std::clamp<double>(measured_gigabits / gigabits(1, kBacklog), 1, kDepth);
      if (has_more && posted - completed < depth) {
        endpoint_->post(IBV_WR_RDMA_WRITE, *region_, address(), kBytes, {peer.address, peer.key});
        ++posted;
      }
      const int count = endpoint_->poll();
      completed += count;
      if (count > 0) measured_gigabits = gigabits(completed, steady_now() - began);
    }
  }

  int pkey_index_;
  Invitation own_;
  std::unique_ptr<Words> buffer_ = std::make_unique<Words>();
  std::optional<RdmaPortHandle> port_;
  Owned<ibv_mr> region_{nullptr, nullptr};
  std::optional<RdmaEndpoint> endpoint_;
};

LinkEnds::LinkEnds(const std::vector<checks::EndChoice>& choices, Role role) : ends_(choices.size()) {
  on_each(ends_.size(), [&](std::size_t i) { ends_[i] = std::make_unique<End>(choices[i], role); });
}

LinkEnds::~LinkEnds() = default;

std::vector<Invitation> LinkEnds::invitations() const {
  std::vector<Invitation> all;
  all.reserve(ends_.size());
  for (const auto& end : ends_) all.push_back(end->invitation());
  return all;
}

void LinkEnds::answer(const std::vector<Invitation>& peers) {
  on_each(std::min(ends_.size(), peers.size()), [&](std::size_t i) { ends_[i]->answer(peers[i]); });
}

std::vector<Measurement> LinkEnds::measure(const std::vector<Invitation>& peers, Seconds load_time) {
  std::vector<Measurement> all(std::min(ends_.size(), peers.size()));
  on_each(all.size(), [&](std::size_t i) { all[i] = ends_[i]->measure(peers[i], load_time); });
  return all;
}

}  // namespace whichrank::probes
