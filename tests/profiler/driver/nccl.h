#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <source_location>
#include <string>
#include <utility>

// Calls a profiler as each release of NCCL does. Events are laid out by their offsets in NCCL's headers, and not by
// the plugin's own structs, so that a mistake in those shows.
namespace whichrank::test {

inline void check(bool holds, std::source_location where = std::source_location::current()) {
  if (holds) return;
  std::fprintf(stderr, "%s:%u: this does not hold\n", where.file_name(), where.line());
  std::_Exit(1);
}

class Nccl {
 public:
  struct Communicator {
    void* context = nullptr;
    std::uint64_t id = 0;
    int rank = 0;
    std::array<std::uint64_t, 5> sequences{};
  };

  // In the order of ncclFunc_t.
  static constexpr std::array kCalls{"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                     "AllReduce", "SendRecv", "Send",      "Recv"};
  static constexpr std::uint8_t kAllReduce = 4;
  static constexpr std::uint8_t kSend = 6;

  struct Call {
    Communicator* communicator;
    std::uint8_t function;
    std::size_t count;  // of floats
    int peer;
    void* stream;
    bool is_captured;
    // NCCL reports only the API's event for a symmetric or copy-engine collective, and from 2.29 for a broadcast.
    bool hides_launch;
    void* api_handle;
  };

  Nccl(void* library, int version)
      : version_(version),
        table_(static_cast<void**>(::dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str()))) {
    check(table_ != nullptr);
  }

  int mask() const { return __atomic_load_n(&mask_, __ATOMIC_RELAXED); }
  const int* mask_address() const { return &mask_; }
  void set_mask(int mask) { mask_ = mask; }

  Communicator init(std::uint64_t id, int size, int rank) {
    Communicator communicator{.id = id, .rank = rank};
    void** context = &communicator.context;
    if (version_ < 4) call(kInit, context, &mask_);
    if (version_ == 4) call(kInit, context, &mask_, +"", id, 1, size, rank, log);
    if (version_ > 4) call(kInit, context, id, &mask_, +"", 1, size, rank, log);
    return communicator;
  }

  void finalize(const Communicator& communicator) const { call(kFinalize, communicator.context); }

  static void start_group() { ++group.depth; }

  // Returns the handle of the last call that it launched, which is the parent of its kernel's events.
  void* end_group() const {
    void* handle = nullptr;
    if (group.reported_depth > 0) --group.reported_depth;
    if (--group.depth == 0) {
      for (std::size_t i = 0; i < group.size; ++i) handle = launch(group.calls.at(i));
      group.size = 0;
    }
    if (group.reported_depth == 0) stop(std::exchange(group.handle, nullptr));
    return handle;
  }

  // As ncclEnqueueCheck does. Like it, this loses count of the depth of a group that starts within another.
  void* enqueue(Call& queued) const {
    if (group.reported_depth > 0) ++group.reported_depth;
    start_group();
    if (version_ >= 5 && mask() != 0) report_api(queued);
    group.calls.at(group.size++) = queued;
    return end_group();
  }

  // By itself, this is a graph's replay.
  void* launch(const Call& queued) const {
    if (queued.hides_launch) return nullptr;
    Communicator& communicator = *queued.communicator;
    const bool is_transfer = queued.function >= kSend;
    const int shift = version_ < 4 ? 16 : 0;  // past the communicator's name and hash
    Event event = event_of(is_transfer ? kTransfer : kCollective, communicator);
    event.put(8, queued.api_handle);
    if (is_transfer) {
      put_name(event, 24 + shift, queued.function, kCalls.at(queued.function));
      put_name(event, 40 + shift, kFloat32, "ncclFloat32");
      event.put(48 + shift, queued.count).put(56 + shift, queued.peer);
    } else {
      std::uint64_t& sequence = communicator.sequences.at(queued.function);
      event.put(24 + shift, queued.is_captured ? sequence : sequence++).put(56 + shift, queued.count);
      put_name(event, 32 + shift, queued.function, kCalls.at(queued.function));
      put_name(event, 72 + shift, kFloat32, "ncclFloat32");
      if (version_ >= 4) event.put(80, std::uint8_t{1}).put(88, +"RING").put(96, +"SIMPLE");
    }
    void* handle = mask() != 0 ? start(communicator, event) : nullptr;
    stop(handle);
    return handle;
  }

  void* all_reduce(Communicator& communicator, std::size_t count) const {
    Call queued{.communicator = &communicator, .function = kAllReduce, .count = count};
    return enqueue(queued);
  }

  void send(Communicator& communicator, int peer) const {
    Call queued{.communicator = &communicator, .function = kSend, .peer = peer};
    enqueue(queued);
  }

  void* start_kernel(const Communicator& communicator, void* parent) const {
    Event event = event_of(kKernel, communicator);
    return start(communicator, event.put(8, parent));
  }

  void stop(void* handle) const {
    if (handle != nullptr) call(kStop, handle);
  }

 private:
  enum Entry { kInit = 1, kStart, kStop, kRecord, kFinalize };
  enum Type : std::uint64_t {
    kCollective = 2,
    kTransfer = 4,
    kKernel = 64,
    kGroupApi = 256,
    kCollectiveApi = 512,
    kTransferApi = 1024,
  };
  static constexpr std::uint8_t kFloat32 = 7;

  struct Group {
    int depth;
    int reported_depth;
    void* handle;
    std::size_t size;
    std::array<Call, 64> calls;
  };
  static inline thread_local Group group;

  static void log(int /*level*/, unsigned long /*flags*/, const char* /*file*/, int /*line*/, const char* /*format*/,
                  ...) {}

  struct Event {
    Event& put(int offset, auto value) {
      std::memcpy(&bytes.at(offset), static_cast<const void*>(&value), sizeof value);
      return *this;
    }
    alignas(8) std::array<char, 128> bytes{};
  };

  template <typename... Arguments>
  void call(Entry entry, Arguments... arguments) const {
    check(reinterpret_cast<int (*)(Arguments...)>(table_[entry])(arguments...) == 0);
  }

  Event event_of(Type type, const Communicator& communicator) const {
    Event event;
    event.put(0, type).put(16, communicator.rank);
    if (version_ < 5) event.put(1, ~std::uint32_t{0});  // the type is one byte, and padding follows it
    if (version_ < 4 && type != kKernel) event.put(32, communicator.id);
    return event;
  }

  void put_name(Event& event, int offset, std::uint8_t number, const char* name) const {
    version_ == 1 ? event.put(offset, number) : event.put(offset, name);
  }

  void report_api(Call& queued) const {
    const Communicator& communicator = *queued.communicator;
    if (group.reported_depth == 0) {
      group.reported_depth = group.depth;
      group.handle =
          start(communicator, event_of(kGroupApi, communicator).put(24, queued.is_captured).put(28, group.depth));
    }
    const bool is_transfer = queued.function >= kSend;
    const int stream_offset = is_transfer ? 48 : 56;
    Event event = event_of(is_transfer ? kTransferApi : kCollectiveApi, communicator);
    event.put(8, group.handle).put(24, kCalls.at(queued.function)).put(32, queued.count).put(40, +"ncclFloat32");
    event.put(stream_offset, queued.stream).put(stream_offset + 8, queued.is_captured);
    queued.api_handle = start(communicator, event);
    stop(queued.api_handle);
  }

  void* start(const Communicator& communicator, Event& event) const {
    void* handle = nullptr;
    call(kStart, communicator.context, &handle, &event);
    return handle;
  }

  int version_;
  void** table_;
  int mask_ = 0;
};

}  // namespace whichrank::test
