#include "lib/host/ranks/counter_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "lib/base/text.h"
#include "lib/host/ranks/first_layout.h"
#include "lib/host/ranks/rank_id.h"
#include "lib/model/rank_set.h"

namespace whichrank::host {
namespace {

using namespace counter_file;

constexpr std::size_t kStillCommunicators = 32;
constexpr std::size_t kMovingCommunicators = 3;
constexpr std::size_t kMostTimedCommunicators = 8;
constexpr std::uint64_t kPollsOfEmptyFile = 3;
constexpr std::uint64_t kPollsToReachCall = 6;  // about a second, and less than a rank needs to count as still

bool is_rank(int number) { return number >= 0 && number <= kMaxRank; }

bool is_reported(const Communicator& counts) {
  return (counts.use == kOpen || counts.use == kClosed) && is_rank(counts.rank) && counts.size != 1;
}

}  // namespace

void CounterReader::open_new_files() {
  while (processes_.size() < kFiles) {
    const std::string path = fmt::format("{}/{}{}", folder_, kStem, processes_.size());
    Descriptor file(::open(path.c_str(), O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC));
    if (!file) return;
    processes_.push_back({.file = std::move(file)});
  }
}

// Like a file that a restarted rank reuses, a new one takes the place of a rank that has ended.
void CounterReader::take_handed_files() {
  for (Descriptor& file : handover_.receive()) {
    if (std::ranges::any_of(processes_, [&](const Process& known) { return is_same_file(known.file, file); })) continue;
    const auto ended = std::ranges::find_if(processes_, [](const Process& known) { return !is_locked(known.file); });
    if (ended != processes_.end()) {
      ended->file = std::move(file);
    } else if (processes_.size() < kFiles) {
      processes_.push_back({.file = std::move(file)});
    }
  }
}

std::map<int, bool> CounterReader::poll() {
  ++polls_;
  open_new_files();
  take_handed_files();
  const std::uint64_t generation = generation_;
  std::map<int, bool> moved;
  bool has_new_process = false;
  for (Process& process : processes_) {
    const std::uint64_t began = process.header.began_ns;
    const bool has_moved = read(process);
    has_new_process |= process.header.began_ns != began;
    if ((process.is_alive || has_moved) && std::ranges::any_of(process.communicators, is_reported, &Tracked::counts))
      moved[process.id] |= has_moved;
  }
  // Those that ended before a restart say nothing of the ranks that replace them.
  for (Process& process : processes_) {
    if (has_new_process && !process.is_alive) process.communicators.clear();
  }
  if (has_new_process) generation_ = generation + 1;
  return moved;
}

void CounterReader::follow_pointer(Process& process) {
  Pointer pointer{};
  if (!read_at(process.file, 0, &pointer) || pointer == process.pointer) return;
  process.pointer = pointer;
  process.sealed_memory = Descriptor();
  if (pointer.magic != kPointerMagic) return;
  // A job can name any descriptor here, so nothing is opened but the plugin's memory.
  const std::string path = fmt::format("/proc/{}/fd/{}", pointer.pid, pointer.descriptor);
  if (std::error_code ignored; std::filesystem::read_symlink(path, ignored).native().starts_with(kSealedMemoryLink))
    process.sealed_memory = Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

int CounterReader::id_for(const Process& process, int pid) const {
  const auto has_it = [&](const Process& other) {
    return &other != &process && other.id == pid && is_locked(other.file);
  };
  struct stat status{};
  if (pid == 0 || std::ranges::none_of(processes_, has_it) || ::fstat(process.file.get(), &status) != 0) return pid;
  return tagged_id(pid, status.st_ino);
}

bool CounterReader::read(Process& process) {
  const bool is_alive = is_locked(process.file);
  const bool was_alive = std::exchange(process.is_alive, is_alive);
  if (was_alive != is_alive) ++generation_;
  // The plugin leaves its file empty if the volume has no room. It is also empty for a moment when it is new.
  char first = 0;
  process.empty_polls = is_alive || was_alive || read_at(process.file, 0, &first) ? 0 : process.empty_polls + 1;
  if (!is_alive && !was_alive) return false;

  follow_pointer(process);
  Header header{};
  if (!read_at(process.counters(), 0, &header) || header.magic != kMagic)
    header = first_layout::read_header(process.counters());
  if (header.began_ns != process.header.began_ns) process.communicators.clear();
  if (header.began_ns != process.header.began_ns || header.pid != process.header.pid)
    process.id = id_for(process, std::max(header.pid, 0));
  process.header = header;
  return read_communicators(process);
}

bool CounterReader::read_communicators(Process& process) const {
  // Markers are read first, so that none is newer than its communicator's launches.
  std::vector<Markers> markers(std::min(process.header.used, kCommunicators));
  std::vector<Communicator> all(markers.size());
  if (process.has_rings()) {
    read_at(process.counters(), kMarkerOffset, markers.data(), markers.size());
    if (!read_at(process.counters(), offsetof(File, communicators), all.data(), all.size())) all.clear();
  } else {
    all = first_layout::read_communicators(process.counters(), all.size());
  }
  process.communicators.resize(all.size());

  bool moved = false;
  std::size_t timed = 0;
  for (std::size_t place = 0; place < all.size(); ++place) {
    Tracked& tracked = process.communicators[place];
    const Communicator& now = all[place];
    if (now.serial != tracked.counts.serial || now.queued < tracked.counts.queued) tracked = {};
    const Communicator before = std::exchange(tracked.counts, now);
    const bool has_new_marker = std::exchange(tracked.markers, markers[place]) != markers[place];
    const bool has_new_collective = now.queued != before.queued || now.started != before.started;
    const bool has_new_call = has_new_collective || now.transfers != before.transfers;
    const CounterRings rings(process.counters(), place, now);

    if (has_new_marker ||
        std::memcmp(&now, &before, sizeof now) != 0) {  // NOLINT(bugprone-suspicious-memory-comparison)
      const GpuPosition start{now.earlier_launches, 0};
      const std::optional<GpuPosition> was = std::exchange(tracked.position, rings.gpu_position(tracked.markers));
      const bool has_moved = tracked.position ? *tracked.position != was.value_or(start) : has_new_call;
      moved |= has_moved;
      if (was && was->launch == before.launches && now.launches != before.launches) tracked.resumed_in_poll = polls_;
      if (has_moved || has_new_call) tracked.used_in_poll = polls_;
    }
    if (has_new_collective && process.has_rings() && timed < kMostTimedCommunicators) {
      if (const std::optional<Times> times = rings.times())
        tracked.arrivals.add(now, *times, process.header.mode == kKernelEvents);
    }
    if (!tracked.arrivals.empty() && (now.use != kOpen || ++timed > kMostTimedCommunicators)) tracked.arrivals.clear();
  }
  return moved;
}

// Of the communicators that are reported, the most recently used first.
std::vector<std::size_t> CounterReader::places_by_use(const Process& process) {
  const std::vector<Tracked>& all = process.communicators;
  std::vector<std::size_t> places;
  for (std::size_t place = 0; place < all.size(); ++place) {
    if (is_reported(all[place].counts)) places.push_back(place);
  }
  if (places.empty()) return places;
  // The largest is kept whatever its use, because it may be all that tells the global rank.
  std::swap(places.front(), *std::ranges::max_element(places, {}, [&](std::size_t p) { return all[p].counts.size; }));
  const auto use = [&](std::size_t p) {
    return std::tuple(all[p].counts.use == kOpen, all[p].used_in_poll, all[p].counts.queued);
  };
  std::stable_sort(places.begin() + 1, places.end(), [&](std::size_t a, std::size_t b) { return use(a) > use(b); });
  return places;
}

CommunicatorCount CounterReader::count_of(const Process& process, std::size_t place, bool is_full) {
  const Tracked& tracked = process.communicators[place];
  const Communicator& counts = tracked.counts;
  // NCCL 2.23 gives two splits of one colour the same hash. Several ranks of one communicator share it rightly.
  const auto earlier_twins = std::ranges::count_if(process.communicators, [&](const Tracked& other) {
    return other.counts.id == counts.id && other.counts.rank == counts.rank && other.counts.serial < counts.serial;
  });
  const std::uint64_t reached = tracked.position ? tracked.position->collectives : counts.queued;
  CommunicatorCount count{.id = bounded(counts.id + scatter(earlier_twins)),
                          .rank = counts.rank,
                          .size = is_rank(counts.size) ? counts.size : 0,
                          .is_closed = counts.use == kClosed,
                          .in_graphs = counts.in_graphs != 0,
                          .is_marked = tracked.position.has_value(),
                          .sees_every_call = counts.sees_every_call != 0,
                          .is_connecting = counts.is_connecting != 0,
                          .unreached = static_cast<int>(counts.queued - reached),
                          .queued = bounded(counts.queued),
                          .started = bounded(counts.started),
                          .finished = bounded(counts.finished)};
  for (const Peer& peer : counts.peers) {
    if (peer.rank_plus_one == 0 || peer.rank_plus_one > kMaxRank) break;
    count.peers.push_back({.rank = static_cast<int>(peer.rank_plus_one - 1),
                           .sent = bounded(peer.sent),
                           .received = bounded(peer.received)});
  }
  count.has_more_peers = count.peers.size() == kPeers;

  const CounterRings rings(process.counters(), place, counts);
  if (is_full && process.has_rings()) rings.add_collectives(count, reached);
  if (tracked.position && (is_full || tracked.position->launch != counts.launches))
    count.has_more_peers |= !rings.add_transfers(count.peers, tracked.position->launch);
  if (!is_full && count.has_more_peers) count.peers.clear();
  return count;
}

// A GPU that was already behind on another communicator has had its time.
bool CounterReader::has_just_queued(const Process& process) const {
  std::uint64_t behind_since = polls_ + 1;
  for (const Tracked& tracked : process.communicators) {
    if (tracked.counts.use == kOpen && tracked.position && tracked.position->launch != tracked.counts.launches)
      behind_since = std::min(behind_since, tracked.resumed_in_poll);
  }
  return behind_since > 0 && behind_since <= polls_ && polls_ < behind_since + kPollsToReachCall;
}

std::vector<RankActivity> CounterReader::ranks(const std::set<int>& still_pids, std::optional<Timing> timing) const {
  std::vector<RankActivity> ranks;
  for (const Process& process : processes_) {
    const std::vector<std::size_t> places = places_by_use(process);
    if (places.empty()) continue;
    const Communicator& first = process.communicators[places.front()].counts;
    RankActivity& rank =
        ranks.emplace_back(RankActivity{.pid = process.id,
                                        .has_exited = !process.is_alive,
                                        .kernel_events = process.header.mode == kKernelEvents,
                                        .gpu = printable({first.gpu, ::strnlen(first.gpu, sizeof first.gpu)})});
    if (is_rank(process.header.rank)) rank.rank = process.header.rank;
    const bool is_full = rank.has_exited || still_pids.contains(rank.pid);
    rank.has_just_queued = is_full && process.is_alive && has_just_queued(process);
    for (const std::size_t place : places) {
      if (rank.communicators.size() == kStillCommunicators) break;
      const Tracked& tracked = process.communicators[place];
      // Those of a pipeline say which stage this is.
      const bool is_main = rank.communicators.size() < kMovingCommunicators || tracked.counts.transfers > 0;
      if (!is_full && !is_main) continue;
      CommunicatorCount& count = rank.communicators.emplace_back(count_of(process, place, is_full));
      if (timing && is_main)
        count.arrivals = tracked.arrivals.report(timing->at, timing->span, process.header.synchronised_ns);
    }
  }
  return ranks;
}

bool CounterReader::is_truncated() const {
  const auto is_open = [](const Tracked& tracked) {
    return is_reported(tracked.counts) && tracked.counts.use == kOpen;
  };
  return std::ranges::any_of(processes_, [&](const Process& process) {
    // One of the places may go to the largest communicator, though it is closed.
    const auto open = static_cast<std::size_t>(std::ranges::count_if(process.communicators, is_open));
    return process.is_alive && (process.header.uncounted > 0 || open >= kStillCommunicators);
  });
}

bool CounterReader::has_ranks() const {
  return std::ranges::any_of(processes_, [](const Process& process) {
    return process.is_alive &&
           std::ranges::any_of(process.communicators, [](const Tracked& tracked) { return tracked.used_in_poll > 0; });
  });
}

std::map<int, StackQuery::Rank> CounterReader::callers() const {
  std::map<int, StackQuery::Rank> callers;
  for (const Process& process : processes_) {
    if (process.is_alive && process.header.pid > 0)
      callers[process.id] = {.caller = process.header.caller, .mask_address = process.header.mask_address};
  }
  return callers;
}

std::string CounterReader::shortfall() const {
  // The kubelet makes a folder where it finds no file to mount.
  std::error_code ignored;
  if (processes_.empty() && std::filesystem::is_directory(folder_ + "/" + kPluginName, ignored))
    return "NCCL's calls are not counted, because the plugin had not been delivered when the job started.";
  if (processes_.size() == kFiles && std::ranges::all_of(processes_, &Process::is_alive))
    return fmt::format("Only {} processes are counted.", kFiles);
  for (const Process& process : processes_) {
    if (process.empty_polls >= kPollsOfEmptyFile)
      return fmt::format("Some ranks' calls are not counted, because {} is full.", printable(folder_));
    if (!process.is_alive) continue;
    if (process.header.mode == kOtherProfiler)
      return "NCCL's calls are not counted, because the job has another profiler setting.";
    if (process.header.mode == kUnsafeRelease) {
      return "NCCL's calls are not counted, because RCCL up to 2.27.7 can crash with a profiler.";
    }
    if (process.header.uncounted > 0)
      return fmt::format("Only {} communicators of a process are counted.", kCommunicators);
  }
  return "";
}

}  // namespace whichrank::host
