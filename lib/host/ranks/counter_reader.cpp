#include "lib/host/ranks/counter_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <cstring>
#include <filesystem>

#include "lib/base/text.h"
#include "lib/model/rank_set.h"

namespace whichrank::host {
namespace {

using namespace counter_file;

constexpr std::uint64_t kNumberMask = (std::uint64_t{1} << 40) - 1;  // what a report may hold
constexpr std::size_t kStillCommunicators = 32;
constexpr std::size_t kMovingCommunicators = 3;
constexpr std::size_t kKeptArrivals = 512;  // for each communicator
constexpr std::size_t kMostTimedCommunicators = 8;
constexpr std::size_t kReportedArrivals = 32;
constexpr std::size_t kRecentSteps = 40;
constexpr std::size_t kGapsCompared = 8;
constexpr std::uint64_t kPollsOfEmptyFile = 3;
// A call begins a step if it comes after a gap of this share of the recent steps' own, and of this length.
constexpr double kStepGapShare = 0.5;
constexpr std::uint64_t kShortestStepGapNs = 2'000'000;
// The longest gap of the last steps no longer counts after this many of its length.
constexpr std::uint64_t kGapMemory = 4;
constexpr std::uint64_t kLongestGapMemoryNs = 2'000'000'000;

template <typename T>
bool read_at(const Descriptor& file, std::size_t offset, T* items, std::size_t count = 1) {
  const std::size_t bytes = count * sizeof(T);
  return ::pread(file.get(), items, bytes, static_cast<off_t>(offset)) == static_cast<ssize_t>(bytes);
}

bool is_locked(const Descriptor& file) {
  struct flock whole{};
  whole.l_type = F_RDLCK;
  return ::fcntl(file.get(), F_GETLK, &whole) == 0 && whole.l_type != F_UNLCK;
}

// Fibonacci hashing: near numbers get far ones.
std::uint64_t scatter(std::uint64_t number) { return number * 0x9e3779b97f4a7c15; }

bool is_rank(int number) { return number >= 0 && number <= kMaxRank; }
std::int64_t bounded(std::uint64_t number) { return static_cast<std::int64_t>(number & kNumberMask); }

bool is_reported(const Communicator& counts) {
  return (counts.use == kOpen || counts.use == kClosed) && is_rank(counts.rank) && counts.size != 1;
}

std::string recent_calls(const Communicator& counts) {
  constexpr std::string_view kSizes = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ+-";
  std::string text;
  const std::uint64_t known = std::min<std::uint64_t>(counts.queued, kRecentCalls);
  for (std::uint64_t number = counts.queued - known; number != counts.queued; ++number) {
    const std::uint32_t call = counts.recent[number % kRecentCalls];
    text += static_cast<char>('0' + call % (1U << kCallBits));
    text += kSizes[(scatter(call >> kCallBits) >> 32) % kSizes.size()];
  }
  return text;
}

CommunicatorCount count_of(const Communicator& counts) {
  CommunicatorCount count{.id = bounded(counts.id),
                          .rank = counts.rank,
                          .size = is_rank(counts.size) ? counts.size : 0,
                          .is_closed = counts.use == kClosed,
                          .in_graphs = counts.in_graphs != 0,
                          .queued = bounded(counts.queued),
                          .started = bounded(counts.started),
                          .finished = bounded(counts.finished)};
  for (const Peer& peer : counts.peers) {
    if (peer.rank_plus_one == 0 || peer.rank_plus_one > kMaxRank) continue;
    count.peers.push_back({static_cast<int>(peer.rank_plus_one - 1), bounded(peer.sent), bounded(peer.received)});
  }
  count.has_more_peers = count.peers.size() == kPeers;
  return count;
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

bool CounterReader::poll() {
  ++polls_;
  open_new_files();
  const std::uint64_t generation = generation_;
  bool moved = false;
  bool has_new_process = false;
  for (Process& process : processes_) {
    const std::uint64_t began = process.header.began_ns;
    moved |= read(process);
    has_new_process |= process.header.began_ns != began;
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
  if (std::error_code ignored; std::filesystem::read_symlink(path, ignored).native().starts_with("/memfd:whichrank"))
    process.sealed_memory = Descriptor(::open(path.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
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
  if (!read_at(process.counters(), 0, &header) || header.magic != kMagic) header = {};
  if (header.began_ns != process.header.began_ns) process.communicators.clear();
  process.header = header;
  std::vector<Communicator> all(std::min(header.used, kCommunicators));
  if (!read_at(process.counters(), offsetof(File, communicators), all.data(), all.size())) all.clear();
  process.communicators.resize(all.size());

  bool moved = false;
  std::size_t timed = 0;
  for (std::size_t place = 0; place < all.size(); ++place) {
    Tracked& tracked = process.communicators[place];
    const Communicator& now = all[place];
    if (now.id != tracked.counts.id || now.queued < tracked.counts.queued) tracked = {};
    const Communicator before = std::exchange(tracked.counts, now);
    if (now.queued != before.queued || now.transfers != before.transfers || now.started != before.started) {
      moved = true;
      tracked.used_in_poll = polls_;
      if (timed < kMostTimedCommunicators) read_times(process, place, tracked);
    }
    if (!tracked.arrivals.empty() && (now.use != kOpen || ++timed > kMostTimedCommunicators)) tracked.arrivals = {};
  }
  return moved;
}

void CounterReader::read_times(const Process& process, std::size_t place, Tracked& tracked) const {
  Times times{};
  if (!read_at(process.counters(), offsetof(File, times) + place * sizeof(Times), &times)) return;
  const bool has_kernels = process.header.mode == kKernelEvents;
  const std::uint64_t end =
      has_kernels ? std::min(tracked.counts.started, tracked.counts.queued) : tracked.counts.queued;
  // The older half of the ring may have been overwritten since the counts were read.
  const std::uint64_t oldest = tracked.counts.queued - std::min<std::uint64_t>(tracked.counts.queued, kTimedCalls / 2);
  if (tracked.timed < oldest) tracked.last_ns = 0;
  for (tracked.timed = std::max(tracked.timed, oldest); tracked.timed < end; ++tracked.timed) {
    const std::uint64_t queued = times.queued[tracked.timed % kTimedCalls];
    const std::uint64_t started = has_kernels ? times.started[tracked.timed % kTimedCalls] : 0;
    const std::uint64_t before = std::exchange(tracked.last_ns, std::max(queued, started));
    if (before == 0 || tracked.last_ns < before + kShortestStepGapNs) continue;
    const std::uint64_t gap = tracked.last_ns - before;

    // Of the last gaps, the longest that is recent enough to be a step's, and no pause's.
    std::uint64_t usual = 0;
    const std::size_t compared = std::min(tracked.arrivals.size(), kGapsCompared);
    for (auto last = tracked.arrivals.end() - static_cast<long>(compared); last != tracked.arrivals.end(); ++last) {
      const std::uint64_t memory = std::min(kGapMemory * last->gap_ns, kLongestGapMemoryNs + last->gap_ns);
      if (queued < last->queued_ns + memory) usual = std::max(usual, last->gap_ns);
    }
    if (static_cast<double>(gap) < kStepGapShare * static_cast<double>(usual)) continue;
    tracked.arrivals.push_back({bounded(tracked.timed), queued, started, gap});
    if (tracked.arrivals.size() > kKeptArrivals) tracked.arrivals.pop_front();
  }
}

template <typename Fill>
std::vector<RankActivity> CounterReader::ranks(std::size_t most_communicators, const Fill& fill) const {
  std::vector<RankActivity> ranks;
  for (const Process& process : processes_) {
    std::vector<const Tracked*> used;
    for (const Tracked& tracked : process.communicators) {
      if (is_reported(tracked.counts)) used.push_back(&tracked);
    }
    if (used.empty()) continue;
    // The largest is kept whatever its use, because it may be all that tells the global rank.
    std::swap(used.front(), *std::ranges::max_element(used, {}, [](const Tracked* t) { return t->counts.size; }));
    std::stable_sort(used.begin() + 1, used.end(), [](const Tracked* a, const Tracked* b) {
      return std::tuple(a->counts.use == kOpen, a->used_in_poll, a->counts.queued) >
             std::tuple(b->counts.use == kOpen, b->used_in_poll, b->counts.queued);
    });
    const Communicator& first = used.front()->counts;
    RankActivity& rank =
        ranks.emplace_back(RankActivity{.pid = std::max(process.header.pid, 0),
                                        .gpu = printable({first.gpu, ::strnlen(first.gpu, sizeof first.gpu)}),
                                        .has_exited = !process.is_alive,
                                        .kernel_events = process.header.mode == kKernelEvents});
    if (is_rank(process.header.rank)) rank.rank = process.header.rank;
    for (const Tracked* tracked : used) {
      // Those of a pipeline say which stage this is.
      const bool has_peers = tracked->counts.transfers > 0 && rank.communicators.size() < kStillCommunicators;
      if (rank.communicators.size() >= most_communicators && !has_peers) continue;
      fill(*tracked, rank.communicators.emplace_back(count_of(tracked->counts)));
    }
  }
  return ranks;
}

std::vector<RankActivity> CounterReader::still_ranks() const {
  return ranks(kStillCommunicators,
               [](const Tracked& tracked, CommunicatorCount& count) { count.recent = recent_calls(tracked.counts); });
}

std::vector<RankActivity> CounterReader::moving_ranks(WallTime at, Seconds span) const {
  const double now_ns = unix_seconds(at) * 1e9;
  const auto microseconds_ago = [&](std::uint64_t ns) {
    return static_cast<std::int64_t>(std::clamp((now_ns - static_cast<double>(ns)) / 1e3, 0.0, 1e12));
  };
  return ranks(kMovingCommunicators, [&](const Tracked& tracked, CommunicatorCount& count) {
    if (count.has_more_peers) count.peers.clear();
    std::vector<Arrival> recent;
    for (auto arrival = tracked.arrivals.rbegin(); arrival != tracked.arrivals.rend(); ++arrival) {
      if (recent.size() >= kRecentSteps && microseconds_ago(arrival->queued_ns) > span.count() * 1e6) break;
      recent.push_back(*arrival);
    }
    if (recent.size() < 2) return;
    std::vector<std::uint64_t> steps;
    for (std::size_t i = 1; i < recent.size(); ++i) {
      steps.push_back(std::max(recent[i - 1].queued_ns, recent[i - 1].started_ns) -
                      std::max(recent[i].queued_ns, recent[i].started_ns));
    }
    std::ranges::sort(steps);
    Arrivals& arrivals = count.arrivals.emplace();
    arrivals.step = Seconds(static_cast<double>(steps[steps.size() / 2]) / 1e9);

    // By a hash of the call's number, every rank chooses the same ones.
    std::ranges::sort(recent, {}, [](const Arrival& a) { return scatter(a.call); });
    recent.resize(std::min(recent.size(), kReportedArrivals));
    for (const Arrival& arrival : recent) {
      arrivals.calls.push_back(arrival.call);
      arrivals.queued.push_back(microseconds_ago(arrival.queued_ns));
      if (arrival.started_ns != 0) arrivals.started.push_back(microseconds_ago(arrival.started_ns));
    }
  });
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

std::map<int, std::uint64_t> CounterReader::callers() const {
  std::map<int, std::uint64_t> callers;
  for (const Process& process : processes_) {
    if (process.is_alive && process.header.pid > 0) callers[process.header.pid] = process.header.caller;
  }
  return callers;
}

std::string CounterReader::shortfall() const {
  if (processes_.size() == kFiles && std::ranges::all_of(processes_, &Process::is_alive))
    return fmt::format("Only {} processes are counted.", kFiles);
  for (const Process& process : processes_) {
    if (process.empty_polls >= kPollsOfEmptyFile)
      return fmt::format("Some ranks' calls are not counted, because {} is full.", printable(folder_));
    if (!process.is_alive) continue;
    if (process.header.mode == kOtherProfiler)
      return "NCCL's calls are not counted, because the job has another profiler setting.";
    if (process.header.mode == kUnsafeRelease) {
      return "NCCL's calls are not counted, because RCCL 2.27.7 can crash with a profiler.";
    }
    if (process.header.uncounted > 0)
      return fmt::format("Only {} communicators of a process are counted.", kCommunicators);
  }
  return "";
}

}  // namespace whichrank::host
