// NCCL's entry points. They count each communicator's calls into a mapped file. On a call's path the plugin's own code
// takes no lock, allocates nothing and makes no system call. No entry point ever fails: NCCL 2.23 would drop the plugin
// while other communicators still use it.

#include <dlfcn.h>
#include <pthread.h>
#include <sched.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <type_traits>

#include "profiler/atomics.h"
#include "profiler/counter.h"
#include "profiler/interface.h"
#include "profiler/markers.h"
#include "profiler/names.h"
#include "profiler/process.h"

// What pthread_atfork calls. That function is in glibc's static part, which the plugin does not link.
// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" int __register_atfork(void (*prepare)(), void (*parent)(), void (*child)(), void* library);

namespace whichrank::profiler {
namespace {

using namespace counter_file;

File* file = nullptr;
pid_t file_owner = 0;  // negative while that process opens the file
Mode mode = kCounting;
std::uint64_t groups = 0;
void* tables[kNewestKnownVersion + 1];
bool passes_network_profiler = false;

void forget_parent() {
  store(file, static_cast<File*>(nullptr));
  forget_parents_gpu();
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
      std::memset(reinterpret_cast<char*>(&communicator) + kKept, 0, offsetof(Communicator, launches) - kKept);
      communicator.earlier_launches = communicator.launches;
      for (Lane& lane : communicator.lanes) lane.stream = 0;  // a new stream may have an old one's address
      communicator.serial = __atomic_add_fetch(&counters.header.created, 1, __ATOMIC_RELAXED);
      for (std::uint32_t used = load(counters.header.used); used <= place; used = load(counters.header.used)) {
        replace(counters.header.used, used, place + 1);
      }
      return &communicator;
    }
  }
  __atomic_fetch_add(&counters.header.uncounted, 1, __ATOMIC_RELAXED);
  return nullptr;
}

int open_communicator(void** context, int* mask, std::uint64_t id, int size, int rank, bool has_api_events) {
  const int saved_errno = errno;
  File* counters = own_file();
  Communicator* communicator = counters != nullptr ? claim_communicator(*counters) : nullptr;
  *context = communicator;
  if (communicator != nullptr) {
    communicator->id = id;
    communicator->size = size;
    communicator->rank = rank;
    current_gpu(communicator->gpu, sizeof communicator->gpu);
    communicator->sees_every_call = has_api_events;
    communicator->has_markers = has_api_events && size > 1 && prepare_markers(*counters);
    store(communicator->use, kOpen);
    // There is one mask for all communicators.
    store(*mask, kCollective | kTransfer | (has_api_events ? kGroupApi | kCollectiveApi | kTransferApi : 0) |
                     (mode == kKernelEvents ? kKernel : 0));
    store(counters->header.mask_address, reinterpret_cast<std::uintptr_t>(mask));
  }
  errno = saved_errno;
  return 0;
}

int init_v1(void** context, int* mask) { return open_communicator(context, mask, 0, 0, -1, false); }

int init_v4(void** context, int* mask, const char*, std::uint64_t id, int, int size, int rank, void*) {
  return open_communicator(context, mask, id, size, rank, false);
}

int init_v5(void** context, std::uint64_t id, int* mask, const char*, int, int size, int rank, void*) {
  return open_communicator(context, mask, id, size, rank, true);
}

// False for a communicator that is not counted, or that is a parent process's.
bool find_place(const void* context, std::uintptr_t& place) {
  const auto first = reinterpret_cast<std::uintptr_t>(load(file)) + offsetof(File, communicators);
  place = (reinterpret_cast<std::uintptr_t>(context) - first) / sizeof(Communicator);
  return context != nullptr && place < kCommunicators;
}

// Up to version 4, a call is reported only when NCCL launches it.
template <typename Event>
Handle count_launched(Counter counter, const Event& event) {
  if (event.type == kGroup) return {Handle::kGroup};  // older releases report no call of a group that has no handle
  if (event.type != kCollective && event.type != kTransfer) return {};
  store(file->header.caller, ::pthread_self());
  if constexpr (requires { event.communicator; }) counter.identify(event.communicator, event.rank);
  if (event.type == kTransfer) {
    counter.count_transfer(call_of(event.transfer.call), event.transfer.peer, 0, 0);
    return {};
  }
  const auto& call = event.collective;
  counter.expect_next_sequence(call_of(call.call), call.sequence);
  return counter.count_collective(collective_of(call));
}

// From version 5, each call of the API is reported on the caller's thread, and is the parent of what NCCL launches.
Handle count_called(Counter counter, const EventV4To5<std::uint64_t>& event) {
  const Handle parent = Handle::from(event.parent);
  if (event.type == kCollectiveApi || event.type == kTransferApi) store(file->header.caller, ::pthread_self());
  switch (event.type) {
    case kCollectiveApi:
      if (event.collective_api.captured) return counter.note_capture();
      counter.join_launch(parent, event.collective_api.stream);
      return counter.call_collective(collective_of(event.collective_api));
    case kTransferApi:
      if (event.transfer_api.captured) return counter.note_capture();
      counter.join_launch(parent, event.transfer_api.stream);
      return counter.call_transfer(call_of(event.transfer_api.call));
    case kCollective:
      return counter.launch_collective(parent, collective_of(event.collective), event.collective.sequence);
    case kTransfer:
      return counter.launch_transfer(parent, call_of(event.transfer.call), event.transfer.peer,
                                     event.transfer.count * bytes_of(event.transfer.datatype));
    default:
      return {};
  }
}

template <typename Event>
Handle count_event(const void* context, const Event& event) {
  constexpr bool kHasApiEvents = sizeof event.type > 1;
  if constexpr (kHasApiEvents) {
    // A group may span communicators, so it needs a handle even if its first is not counted.
    if (event.type == kGroupApi) {
      return {event.group_api.depth < kNestedGroupDepth ? Handle::kGroup : Handle::kNestedGroup, 0,
              __atomic_add_fetch(&groups, 1, __ATOMIC_RELAXED)};
    }
  }
  std::uintptr_t place = 0;
  if (!find_place(context, place)) return {};
  if (event.type == kKernel) {
    // Communicators may share a proxy thread, so the parent says whose kernel it is.
    const Handle parent = Handle::from(event.parent);
    return parent.kind == Handle::kCollective ? Counter(*file, parent.place).start_kernel(parent.number) : Handle{};
  }
  if constexpr (kHasApiEvents) {
    return count_called(Counter(*file, place), event);
  } else {
    return count_launched(Counter(*file, place), event);
  }
}

template <typename Event>
int start(void* context, void** handle, Event* event) {
  *handle = count_event(context, *event).pointer();
  return 0;
}

int stop(void* pointer) {
  const Handle handle = Handle::from(pointer);
  if (handle.kind == Handle::kKernel && load(file) != nullptr) Counter(*file, handle.place).stop_kernel(handle.number);
  return 0;
}

int record(void*, int, void*) { return 0; }

int finalize(void* context) {
  std::uintptr_t place = 0;
  if (find_place(context, place)) store(file->communicators[place].use, kClosed);
  return 0;
}

template <typename Event, auto init>
constinit Table<std::remove_pointer_t<decltype(init)>, Event> table{"whichrank", init,   start<Event>,
                                                                    stop,        record, finalize};

void use_own_tables() {
  const char* kernel_events = std::getenv(kKernelEventsVariable);
  mode = kernel_events != nullptr && std::strcmp(kernel_events, "1") == 0 ? kKernelEvents : kCounting;
  std::memset(static_cast<void*>(tables), 0, sizeof tables);
  tables[1] = &table<EventV1To3<std::uint8_t>, init_v1>;
  tables[2] = &table<EventV1To3<const char*>, init_v1>;
  tables[3] = tables[2];
  tables[4] = &table<EventV4To5<std::uint8_t>, init_v4>;
  tables[kVersions] = &table<EventV4To5<std::uint64_t>, init_v5>;
}

void use_tables_of(void* other) {
  mode = kOtherProfiler;
  for (int version = 1; other != nullptr && version <= kNewestKnownVersion; ++version) {
    char symbol[32];
    std::snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", version);
    tables[version] = ::dlsym(other, symbol);
  }
}

__attribute__((constructor)) void choose_tables() {
  const int saved_errno = errno;
  __register_atfork(nullptr, nullptr, forget_parent, nullptr);
  if (void* other = nullptr; has_other_profiler(other)) {
    use_tables_of(other);
  } else if (void* network = network_profiler(); network != nullptr) {
    use_tables_of(network);
    // NCCL adds the network plugin's profiler only to a default one.
    passes_network_profiler = std::getenv("NCCL_PROFILER_PLUGIN") == nullptr;
  } else if (is_unsafe_release()) {
    mode = kUnsafeRelease;
  } else {
    use_own_tables();
  }
  if (mode == kOtherProfiler || mode == kUnsafeRelease) own_file();  // which says why nothing is counted
  ::dlerror();
  errno = saved_errno;
}

// NCCL asks for its newest version first. One that loads the network plugin's profiler by itself would give it each
// event twice if we passed it on, and has room for both.
void* find_table(int version) {
  if (version >= kSeveralProfilersVersion && passes_network_profiler) {
    passes_network_profiler = false;
    use_own_tables();
    if (File* counters = load(file); counters != nullptr) store(counters->header.mode, mode);
  }
  return tables[version];
}

}  // namespace

// NCCL finds a table with dlsym, which returns what an indirect function's resolver does. So it gets ours, another
// profiler's own, or none, as if we were not there.
#define WHICHRANK_TABLE(version)                                                                    \
  static auto find_table_v##version() { return reinterpret_cast<void (*)()>(find_table(version)); } \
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
WHICHRANK_TABLE(9)
WHICHRANK_TABLE(10)
WHICHRANK_TABLE(11)
WHICHRANK_TABLE(12)
WHICHRANK_TABLE(13)
WHICHRANK_TABLE(14)
WHICHRANK_TABLE(15)
WHICHRANK_TABLE(16)

// By this the plugin knows itself, under whatever name it was found.
__attribute__((visibility("default"))) void whichrank_profiler() {}
}

}  // namespace whichrank::profiler
