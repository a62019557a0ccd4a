#include "profiler/counter.h"

#include <ctime>

#include "profiler/atomics.h"
#include "profiler/markers.h"
#include "profiler/names.h"

namespace whichrank::profiler {
namespace {

using namespace counter_file;

std::uint64_t now_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);  // through the vDSO
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

}  // namespace

void Counter::identify(std::uint64_t id, int rank) {
  store(counts_.id, id);
  store(counts_.rank, rank);
}

void Counter::expect_next_sequence(Call call, std::uint64_t sequence) {
  if (call >= kOther) return;
  // NCCL does not number the replays of a CUDA graph, and reports them on some ranks only. It does number the calls
  // that it makes while its events are switched off.
  if (sequence != load(counts_.next_sequence[call])) store(counts_.in_graphs, 1);
  store(counts_.next_sequence[call], sequence + 1);
}

Handle Counter::count_collective(Collective collective) {
  const std::uint64_t number = load(counts_.queued);
  const std::uint64_t now = now_ns() & ~Times::kAhead;
  store(rings_.collectives[number % kRingCollectives], collective);
  store(rings_.times.queued[number % kTimedCalls], load(counts_.is_ahead) != 0 ? now | Times::kAhead : now);
  if (collective.call == kAllReduce || collective.call == kAllGather || collective.call == kReduceScatter)
    store(file_.header.synchronised_ns, now);
  increment(counts_.queued);
  return {Handle::kCollective, place_, number + 1};
}

void Counter::count_transfer(Call call, int peer_rank, std::uint64_t launch, std::uint64_t bytes) {
  increment(counts_.transfers);
  if (peer_rank < 0 || peer_rank == load(counts_.rank)) return;
  const std::uint64_t wanted = static_cast<std::uint64_t>(peer_rank) + 1;
  for (unsigned slot = 0; slot < kPeers; ++slot) {
    Peer& peer = counts_.peers[slot];
    if (load(peer.rank_plus_one) == 0) store(peer.rank_plus_one, wanted);
    if (load(peer.rank_plus_one) != wanted) continue;
    if (launch != 0) {
      rings_.transfers[load(counts_.ring_transfers) % kRingTransfers] = {launch, slot, call == kSend, bytes};
      increment(counts_.ring_transfers);
    }
    return increment(call == kSend ? peer.sent : peer.received);
  }
}

Handle Counter::note_capture() {
  store(counts_.in_graphs, 1);
  return {Handle::kCaptured};
}

// NCCL reports an all-to-all as a send to each rank and a receive from each. Where those are more than `peers` holds,
// they count as one collective. That is known only when the launch's last call has been made.
void Counter::close_launch() {
  const auto size = static_cast<std::uint32_t>(load(counts_.size));
  const bool is_all_to_all = size > kPeers && load(counts_.sends) == size && load(counts_.receives) == size;
  store(counts_.sends, 0);
  store(counts_.receives, 0);
  if (is_all_to_all) {
    Launch& entry = launch_entry(load(counts_.launches));
    Launch marked = load(entry);
    marked.is_all_to_all = 1;
    store(entry, marked);
    count_collective(kAnyAllToAll);
  }
  store(counts_.is_connecting, 0);
}

void Counter::join_launch(Handle group, void* stream) {
  if (group.number != 0 && group.number == load(counts_.group)) return;
  store(counts_.group, group.number);
  // NCCL reports one group as several if it has groups within it, as PyTorch's batches of sends and receives do.
  if (group.kind == Handle::kNestedGroup && load(counts_.is_connecting) != 0) return;
  close_launch();
  const std::uint64_t number = load(counts_.launches) + 1;
  const unsigned lane = load(counts_.has_markers) != 0 ? choose_lane(file_, place_, stream) : kLanes;
  const bool has_lane = lane < kLanes;
  if (!has_lane) store(counts_.has_markers, 0);
  store(counts_.is_ahead, has_lane && number - 1 > load(counts_.earlier_launches) &&
                              !is_lane_reached(file_, place_, load(launch_entry(number - 1)).lane));

  Launch& entry = launch_entry(number);
  if (number > kRingLaunches) store(counts_.lanes[load(entry).lane].dropped, number - kRingLaunches);
  store(entry, Launch{static_cast<std::uint32_t>(load(counts_.queued)), lane % kLanes, 0});
  if (!has_lane) return store(counts_.launches, number);

  // The reader must never find a marker that is newer than these.
  const std::uint64_t before = load(counts_.lanes[lane].last);
  store(counts_.lanes[lane].last, number);
  store(counts_.launches, number);
  if (queue_marker(place_, lane, stream, number)) return;
  store(counts_.has_markers, 0);
  store(counts_.lanes[lane].last, before);
}

Handle Counter::call_collective(Collective collective) {
  if (collective.call < kOther) increment(counts_.next_sequence[collective.call]);
  return count_collective(collective);
}

Handle Counter::call_transfer(Call call) {
  increment(call == kSend ? counts_.sends : counts_.receives);
  store(counts_.is_connecting, 1);
  return {Handle::kLaunch, place_, load(counts_.launches)};
}

Handle Counter::launch_collective(Handle parent, Collective collective, std::uint64_t sequence) {
  if (parent.kind == Handle::kCaptured) return count_collective(collective);
  // NCCL has numbered more calls of this kind than it reported, so its events were switched off for a while.
  if (collective.call < kOther && sequence >= load(counts_.next_sequence[collective.call])) store(counts_.in_graphs, 1);
  return parent;
}

Handle Counter::launch_transfer(Handle parent, Call call, int peer_rank, std::uint64_t bytes) {
  if (parent.kind == Handle::kCaptured) {
    count_transfer(call, peer_rank, 0, bytes);
    return {};
  }
  const std::uint64_t newest = load(counts_.launches);
  const std::uint64_t launch = parent.kind == Handle::kLaunch ? parent.number : newest;
  if (launch == newest) close_launch();
  if (load(launch_entry(launch)).is_all_to_all == 0) {
    count_transfer(call, peer_rank, launch, bytes);
    return {};
  }
  return launch == newest ? Handle{Handle::kCollective, place_, load(counts_.queued)} : Handle{};
}

Handle Counter::start_kernel(std::uint64_t collective) {
  const std::uint64_t started = load(counts_.started);
  if (collective <= started || collective > load(counts_.queued)) return {};
  // NCCL reorders the calls of a group, so those that this one passes over start with it.
  const std::uint64_t now = now_ns();
  for (std::uint64_t number = collective; number > started && collective - number < kTimedCalls; --number)
    store(rings_.times.started[(number - 1) % kTimedCalls], now);
  store(counts_.started, collective);
  return {Handle::kKernel, place_, collective};
}

void Counter::stop_kernel(std::uint64_t collective) {
  if (collective > load(counts_.finished)) store(counts_.finished, collective);
}

}  // namespace whichrank::profiler
