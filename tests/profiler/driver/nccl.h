#pragma once

#include <dlfcn.h>

#include <array>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <source_location>
#include <string>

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
    std::uint64_t sequence = 0;
  };

  Nccl(void* library, int version)
      : version_(version),
        table_(static_cast<void**>(::dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str()))) {
    check(table_ != nullptr);
  }

  int mask() const { return __atomic_load_n(&mask_, __ATOMIC_RELAXED); }

  Communicator init(std::uint64_t id, int size, int rank) {
    Communicator communicator{.id = id, .rank = rank};
    void** context = &communicator.context;
    if (version_ < 4) call(kInit, context, &mask_);
    if (version_ == 4) call(kInit, context, &mask_, +"", id, 1, size, rank, log);
    if (version_ > 4) call(kInit, context, id, &mask_, +"", 1, size, rank, log);
    return communicator;
  }

  void finalize(const Communicator& communicator) const { call(kFinalize, communicator.context); }

  // Returns the call's handle, which is the parent of its kernel's events.
  void* all_reduce(Communicator& communicator, std::size_t count) const {
    Event event = event_of(kCollective, communicator);
    const int shift = version_ < 4 ? 16 : 0;  // past the communicator's name and hash
    event.put(24 + shift, communicator.sequence++);
    put_call(event, 32 + shift, 4, "AllReduce");
    event.put(56 + shift, count);
    if (version_ >= 4) event.put(72, +"ncclFloat32").put(80, std::uint8_t{1}).put(88, +"RING").put(96, +"SIMPLE");
    void* handle = start(communicator, event);
    stop(handle);
    return handle;
  }

  void send(const Communicator& communicator, int peer) const {
    Event event = event_of(kTransfer, communicator);
    const int shift = version_ < 4 ? 16 : 0;
    put_call(event, 24 + shift, 6, "Send");
    stop(start(communicator, event.put(56 + shift, peer)));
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
  static constexpr std::uint8_t kCollective = 2;
  static constexpr std::uint8_t kTransfer = 4;
  static constexpr std::uint8_t kKernel = 64;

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

  Event event_of(std::uint8_t type, const Communicator& communicator) const {
    Event event;
    if (version_ < 5) event.put(0, ~std::uint64_t{0});  // the type is one byte, and padding follows it
    event.put(0, type).put(16, communicator.rank);
    if (version_ < 4 && type != kKernel) event.put(32, communicator.id);
    return event;
  }

  void put_call(Event& event, int offset, std::uint8_t number, const char* name) const {
    version_ == 1 ? event.put(offset, number) : event.put(offset, name);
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
