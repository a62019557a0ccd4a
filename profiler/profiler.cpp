// Counts each communicator's calls into a mapped file. A call's path takes no lock, allocates nothing and makes no
// system call. No entry point ever fails: NCCL 2.23 would drop the plugin while other communicators still use it.

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>
#include <type_traits>

#include "profiler/interface.h"
#include "profiler/process.h"

namespace whichrank::profiler {
namespace {

using namespace counter_file;

// A kernel's handle and its parent's are a number, never an address: the collective's, and its communicator's place.
constexpr unsigned kPlaceBits = 8;
constexpr std::uintptr_t kKernelBit = std::uintptr_t{1} << 63;
static_assert(kCommunicators <= 1U << kPlaceBits);

File* file = nullptr;
pid_t file_owner = 0;  // negative while that process opens the file
Mode mode = kCounting;
void* tables[kNewestKnownVersion + 1];

template <typename T>
T load(const T& value) {
  return __atomic_load_n(&value, __ATOMIC_ACQUIRE);
}

template <typename T, typename U>
void store(T& place, U value) {
  __atomic_store_n(&place, static_cast<T>(value), __ATOMIC_RELEASE);
}

template <typename T>
bool replace(T& place, T expected, T desired) {
  return __atomic_compare_exchange_n(&place, &expected, desired, false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
}

// NCCL lets one thread at a time queue on a communicator, so this needs no locked instruction.
void increment(std::uint64_t& counter) { store(counter, load(counter) + 1); }

std::uint64_t now_ns() {
  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);  // through the vDSO
  return now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
}

// A forked child gets a file of its own. It cannot wait for a thread of its parent's, so the lock names its holder.
File* own_file() {
  const pid_t pid = ::getpid();
  for (pid_t owner = load(file_owner); owner != pid; owner = load(file_owner)) {
    if (owner == -pid || !replace(file_owner, owner, -pid)) {
      ::sched_yield();
      continue;
    }
    store(file, open_counter_file(mode));
    store(file_owner, pid);
  }
  return load(file);
}

// A closed communicator still tells how far its rank got, so those are reused last.
Communicator* claim_communicator(File& counters) {
  for (const std::uint32_t free : {kUnused, kClosed}) {
    for (std::uint32_t place = 0; place < kCommunicators; ++place) {
      Communicator& communicator = counters.communicators[place];
      if (!replace<std::uint32_t>(communicator.use, free, kClaimed)) continue;
      constexpr std::size_t kKept = sizeof communicator.use;
      std::memset(reinterpret_cast<char*>(&communicator) + kKept, 0, sizeof communicator - kKept);
      for (std::uint32_t used = load(counters.header.used); used <= place; used = load(counters.header.used)) {
        replace(counters.header.used, used, place + 1);
      }
      return &communicator;
    }
  }
  __atomic_fetch_add(&counters.header.uncounted, 1, __ATOMIC_RELAXED);
  return nullptr;
}

int open_communicator(void** context, int* mask, std::uint64_t id, int size, int rank) {
  const int saved_errno = errno;
  File* counters = own_file();
  Communicator* communicator = counters != nullptr ? claim_communicator(*counters) : nullptr;
  *context = communicator;
  if (communicator != nullptr) {
    communicator->id = id;
    communicator->size = size;
    communicator->rank = rank;
    current_gpu(communicator->gpu, sizeof communicator->gpu);
    store(communicator->use, kOpen);
    store(*mask, kCollective | kTransfer | (mode == kKernelEvents ? kKernel : 0));  // one mask for all communicators
  }
  errno = saved_errno;
  return 0;
}

int init_v1(void** context, int* mask) { return open_communicator(context, mask, 0, 0, -1); }

int init_v4(void** context, int* mask, const char*, std::uint64_t id, int, int size, int rank, void*) {
  return open_communicator(context, mask, id, size, rank);
}

int init_v5(void** context, std::uint64_t id, int* mask, const char*, int, int size, int rank, void*) {
  return open_communicator(context, mask, id, size, rank);
}

// False for a communicator that is not counted, or that is a parent process's.
bool find_place(const void* context, std::uintptr_t& place) {
  const auto first = reinterpret_cast<std::uintptr_t>(load(file)) + offsetof(File, communicators);
  place = (reinterpret_cast<std::uintptr_t>(context) - first) / sizeof(Communicator);
  return context != nullptr && place < kCommunicators;
}

Call call_of(std::uint8_t number) { return number <= kReceive ? static_cast<Call>(number) : kOther; }

Call call_of(const char* name) {
  constexpr const char* kNames[] = {"Broadcast", "Reduce", "AllGather", "ReduceScatter",
                                    "AllReduce", "",       "Send",      "Recv"};
  for (const Call call : {kAllReduce, kAllGather, kReduceScatter, kSend, kReceive, kBroadcast, kReduce}) {
    if (name != nullptr && name[0] == kNames[call][0] && std::strcmp(name, kNames[call]) == 0) return call;
  }
  return kOther;
}

void* count_collective(std::uintptr_t place, Call call, std::uint64_t sequence, std::size_t elements) {
  Communicator& communicator = file->communicators[place];
  if (call < kOther) {
    // NCCL does not number the replays of a CUDA graph, and reports them on some ranks only.
    if (sequence < load(communicator.next_sequence[call])) store(communicator.in_graphs, 1);
    store(communicator.next_sequence[call], sequence + 1);
  }
  const std::uint64_t number = load(communicator.queued);
  store(communicator.recent[number % kRecentCalls], elements << kCallBits | call);
  store(file->times[place].queued[number % kTimedCalls], now_ns());
  store(communicator.queued, number + 1);
  return reinterpret_cast<void*>((number + 1) << kPlaceBits | place);
}

void count_transfer(Communicator& communicator, Call call, int peer_rank) {
  increment(communicator.transfers);
  if (peer_rank < 0 || peer_rank == load(communicator.rank)) return;
  const std::uint64_t wanted = static_cast<std::uint64_t>(peer_rank) + 1;
  for (Peer& peer : communicator.peers) {
    if (load(peer.rank_plus_one) == 0) store(peer.rank_plus_one, wanted);
    if (load(peer.rank_plus_one) == wanted) return increment(call == kSend ? peer.sent : peer.received);
  }
}

// Each channel of a kernel is reported, on the proxy thread. The first to start counts, and the first to stop.
void* count_kernel(const void* parent) {
  const auto handle = reinterpret_cast<std::uintptr_t>(parent);
  const std::uintptr_t place = handle % (1U << kPlaceBits);
  const std::uint64_t count = handle >> kPlaceBits;
  if (place >= kCommunicators || count == 0) return nullptr;
  Communicator& communicator = file->communicators[place];
  if (count <= load(communicator.started) || count > load(communicator.queued)) return nullptr;
  store(file->times[place].started[(count - 1) % kTimedCalls], now_ns());
  store(communicator.started, count);
  return reinterpret_cast<void*>(handle | kKernelBit);
}

template <typename Event>
int start(void* context, void** handle, Event* event) {
  *handle = nullptr;
  std::uintptr_t place = 0;
  if (!find_place(context, place)) return 0;
  Communicator& communicator = file->communicators[place];

  if (event->type == kCollective || event->type == kTransfer) {
    store(file->header.caller, ::pthread_self());
    if constexpr (requires { event->communicator; }) {
      store(communicator.id, event->communicator);
      store(communicator.rank, event->rank);
    }
  }
  if (event->type == kCollective) {
    const auto& call = event->collective;
    *handle = count_collective(place, call_of(call.call), call.sequence, call.count);
  } else if (event->type == kTransfer) {
    count_transfer(communicator, call_of(event->transfer.call), event->transfer.peer);
  } else if (event->type == kKernel) {
    *handle = count_kernel(event->parent);
  } else if (event->type == kGroup) {
    *handle = reinterpret_cast<void*>(1);  // older releases report no call of a group that has no handle
  } else if constexpr (sizeof event->type > 1) {
    if (event->type == kCollectiveApi && event->collective_api.captured) store(communicator.in_graphs, 1);
  }
  return 0;
}

int stop(void* handle) {
  const auto bits = reinterpret_cast<std::uintptr_t>(handle);
  const std::uintptr_t place = bits % (1U << kPlaceBits);
  if ((bits & kKernelBit) == 0 || place >= kCommunicators || load(file) == nullptr) return 0;
  std::uint64_t& finished = file->communicators[place].finished;
  if (const std::uint64_t count = (bits & ~kKernelBit) >> kPlaceBits; count > load(finished)) store(finished, count);
  return 0;
}

int record(void*, int, void*) { return 0; }

int finalize(void* context) {
  std::uintptr_t place = 0;
  if (find_place(context, place) && load(file_owner) == ::getpid()) store(file->communicators[place].use, kClosed);
  return 0;
}

template <typename Event, auto init>
constinit Table<std::remove_pointer_t<decltype(init)>, Event> table{"whichrank", init,   start<Event>,
                                                                    stop,        record, finalize};

__attribute__((constructor)) void choose_tables() {
  const int saved_errno = errno;
  void* other = nullptr;
  if (has_other_profiler(other)) {
    mode = kOtherProfiler;
    for (int version = 1; other != nullptr && version <= kNewestKnownVersion; ++version) {
      char symbol[32];
      std::snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", version);
      tables[version] = ::dlsym(other, symbol);
    }
  } else if (is_unsafe_release()) {
    mode = kUnsafeRelease;
  } else {
    const char* kernel_events = std::getenv(kKernelEventsVariable);
    if (kernel_events != nullptr && std::strcmp(kernel_events, "1") == 0) mode = kKernelEvents;
    tables[1] = &table<EventV1To3<std::uint8_t>, init_v1>;
    tables[2] = &table<EventV1To3<const char*>, init_v1>;
    tables[3] = tables[2];
    tables[4] = &table<EventV4To5<std::uint8_t>, init_v4>;
    tables[kVersions] = &table<EventV4To5<std::uint64_t>, init_v5>;
  }
  if (mode == kOtherProfiler || mode == kUnsafeRelease) own_file();  // which says why nothing is counted
  ::dlerror();
  errno = saved_errno;
}

}  // namespace

// NCCL finds a table with dlsym, which returns what an indirect function's resolver does. So it gets ours, another
// profiler's own, or none, as if we were not there.
#define WHICHRANK_TABLE(version)                                                                \
  static auto find_table_v##version() { return reinterpret_cast<void (*)()>(tables[version]); } \
  __attribute__((visibility("default"), ifunc("find_table_v" #version))) void ncclProfiler_v##version();

extern "C" {
WHICHRANK_TABLE(1)
WHICHRANK_TABLE(2)
WHICHRANK_TABLE(3)
WHICHRANK_TABLE(4)
WHICHRANK_TABLE(5)
WHICHRANK_TABLE(6)
WHICHRANK_TABLE(7)
WHICHRANK_TABLE(8)

// By this the plugin knows itself, under whatever name it was found.
__attribute__((visibility("default"))) void whichrank_profiler() {}
}

}  // namespace whichrank::profiler
