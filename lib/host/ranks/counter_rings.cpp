#include "lib/host/ranks/counter_rings.h"

#include <algorithm>
#include <array>
#include <limits>

namespace whichrank::host {
namespace {

using namespace counter_file;

constexpr std::uint64_t kListedCollectives = 64;
constexpr std::uint64_t kListedPastGpu = 16;
constexpr std::uint64_t kSizedCollectives = 4;
constexpr std::uint64_t kMostUnreached = 1U << (Launch::kCountBits - 1);

std::uint64_t back_from(std::uint64_t number, std::uint64_t steps) { return number - std::min(number, steps); }

// The oldest entry that is whole, in a ring to which the next may be being written.
std::uint64_t oldest_entry(std::uint64_t written, std::uint64_t length) { return back_from(written, length - 1); }

}  // namespace

template <typename Ring>
std::optional<Communicator> CounterRings::read(std::size_t offset, Ring& ring) const {
  Communicator now{};
  if (!read_at(file_, offsetof(File, rings) + place_ * sizeof(Rings) + offset, &ring) ||
      !read_at(file_, offsetof(File, communicators) + place_ * sizeof(Communicator), &now) ||
      now.serial != counts_.serial)
    return std::nullopt;
  return now;
}

std::optional<GpuPosition> CounterRings::gpu_position(const Markers& markers) const {
  if (counts_.has_markers == 0 || counts_.in_graphs != 0) return std::nullopt;
  const auto is_pending = [&](unsigned lane) {
    const std::uint64_t last = counts_.lanes[lane].last;
    return last > counts_.earlier_launches && static_cast<std::uint32_t>(last) != markers.reached[lane];
  };
  // A marker holds only the low bits of its launch's number.
  const auto is_reached = [&](unsigned lane, std::uint64_t launch) {
    const auto markers_age = static_cast<std::uint32_t>(counts_.launches - markers.reached[lane]);
    return !is_pending(lane) || launch <= counts_.earlier_launches || launch + markers_age <= counts_.launches;
  };
  const GpuPosition end{counts_.launches, counts_.queued};
  bool has_pending = false;
  for (unsigned lane = 0; lane < kLanes; ++lane) has_pending |= is_pending(lane);
  if (!has_pending) return end;

  std::array<Launch, kRingLaunches> ring{};
  const std::optional<Communicator> now = read(offsetof(Rings, launches), ring);
  if (!now) return std::nullopt;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if (!is_reached(lane, now->lanes[lane].dropped)) return std::nullopt;
  }
  const std::uint64_t newest = std::max(now->launches, counts_.launches);
  for (std::uint64_t before = back_from(newest, kRingLaunches); before < counts_.launches; ++before) {
    const Launch launch = ring[(before + 1) % kRingLaunches];
    if (is_reached(launch.lane, before + 1)) continue;
    // `queued` is copied before `launches`, so it may be a little behind this launch.
    const std::uint64_t unreached = (counts_.queued - launch.collectives_before) % (1U << Launch::kCountBits);
    return GpuPosition{before, back_from(counts_.queued, unreached < kMostUnreached ? unreached : 0)};
  }
  return end;
}

void CounterRings::add_collectives(CommunicatorCount& count, std::uint64_t reached) const {
  constexpr std::string_view kSizes = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-";
  if (counts_.queued == 0) return;
  std::array<Collective, kRingCollectives> ring{};
  const std::optional<Communicator> now = read(offsetof(Rings, collectives), ring);
  if (!now) return;
  const std::uint64_t oldest = oldest_entry(now->queued, kRingCollectives);
  const std::uint64_t unlisted = back_from(counts_.queued - reached, kListedPastGpu);
  if (unlisted > std::numeric_limits<std::int16_t>::max()) return;
  count.unlisted = static_cast<std::int16_t>(unlisted);
  const std::uint64_t end = counts_.queued - unlisted;
  for (std::uint64_t number = std::max(oldest, back_from(end, kListedCollectives)); number < end; ++number) {
    const Collective collective = ring[number % kRingCollectives];
    count.recent += static_cast<char>('0' + collective.call);
    count.recent += kSizes[(scatter(collective.size) >> 32) % kSizes.size()];
  }
  for (std::uint64_t number = std::max(oldest, back_from(reached, kSizedCollectives)); number < reached; ++number) {
    const Collective collective = ring[number % kRingCollectives];
    count.bytes.push_back(collective.is_in_bytes != 0 ? bounded(collective.size) : 0);
  }
}

bool CounterRings::add_transfers(std::vector<PeerCount>& peers, std::uint64_t reached_launch) const {
  if (counts_.ring_transfers == 0) return true;
  std::array<Transfer, kRingTransfers> ring{};
  const std::optional<Communicator> now = read(offsetof(Rings, transfers), ring);
  if (!now) return false;
  const std::uint64_t oldest = oldest_entry(std::max(now->ring_transfers, counts_.ring_transfers), kRingTransfers);
  for (std::uint64_t number = counts_.ring_transfers; number > oldest; --number) {
    const Transfer transfer = ring[(number - 1) % kRingTransfers];
    if (transfer.launch < reached_launch) return true;
    if (transfer.peer >= peers.size()) continue;
    PeerCount& peer = peers[transfer.peer];
    if (transfer.launch > reached_launch) {
      ++(transfer.is_send != 0 ? peer.unreached_sends : peer.unreached_receives);
    } else {
      // Of several, the first is kept.
      (transfer.is_send != 0 ? peer.sending_bytes : peer.receiving_bytes) =
          std::max<std::int64_t>(bounded(transfer.bytes), 1);
    }
  }
  return oldest == 0;
}

std::optional<Times> CounterRings::times() const {
  Times times{};
  return read(offsetof(Rings, times), times) ? std::optional(times) : std::nullopt;
}

}  // namespace whichrank::host
