// A CUDA driver whose streams hold only stream markers, and move only when they are told to. It ends the process for
// whatever would harm a real job. The function that $CUDA_FAILS names fails, and $CUDA_IS_MPS plays a client of MPS.

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <mutex>

namespace {

constexpr int kInvalidValue = 1;
constexpr int kAlreadyRegistered = 712;
constexpr int kNotSupported = 801;
constexpr int kRelaxedCapture = 2;
constexpr int kMpsEnabled = 133;
constexpr std::uint64_t kDeviceOffset = std::uint64_t{1} << 60;  // so that a host address will not do

struct Write {
  std::uint32_t* word;
  std::uint32_t value;
};

struct Stream {
  std::array<Write, 4096> writes;
  std::size_t queued;
  std::size_t done;
  bool is_capturing;
};

std::mutex mutex;
std::array<Stream, 32> streams;  // by handle
std::atomic<std::uintptr_t> context = 1;
thread_local int capture_mode = 0;
char* pinned = nullptr;
std::size_t pinned_bytes = 0;
bool is_forked = false;
const int kForkHandler = ::pthread_atfork(nullptr, nullptr, [] { is_forked = true; });

bool fails(const char* function) {
  const char* chosen = std::getenv("CUDA_FAILS");
  return chosen != nullptr && std::strcmp(chosen, function) == 0;
}

void require(bool holds, const char* harm) {
  if (holds) return;
  std::fprintf(stderr, "the plugin %s\n", harm);
  std::_Exit(1);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)
extern "C" {

int cuCtxGetCurrent(std::uintptr_t* current) {
  *current = context;
  return fails(__func__) ? kNotSupported : 0;
}

int cuCtxGetDevice(int* device) {
  *device = 0;
  return fails(__func__) ? kNotSupported : 0;
}

int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  *value = static_cast<int>(attribute == kMpsEnabled && std::getenv("CUDA_IS_MPS") != nullptr);
  return fails(__func__) ? kNotSupported : 0;
}

int cuThreadExchangeStreamCaptureMode(int* mode) {
  if (fails(__func__)) return kNotSupported;
  std::swap(*mode, capture_mode);
  return 0;
}

int cuMemHostRegister_v2(char* memory, std::size_t bytes, unsigned /*flags*/) {
  const std::scoped_lock lock(mutex);
  require(!is_forked, "pinned memory in a forked child");
  require(capture_mode == kRelaxedCapture, "broke another thread's capture");
  require(reinterpret_cast<std::uintptr_t>(memory) % ::getpagesize() == 0, "pinned part of a page");
  if (fails(__func__)) return kNotSupported;
  if (pinned == memory) return kAlreadyRegistered;
  pinned = memory;
  pinned_bytes = bytes;
  return 0;
}

int cuMemHostGetDevicePointer_v2(std::uint64_t* address, const char* memory, unsigned /*flags*/) {
  const std::scoped_lock lock(mutex);
  if (fails(__func__) || memory != pinned) return kInvalidValue;
  *address = reinterpret_cast<std::uintptr_t>(memory) + kDeviceOffset;
  return 0;
}

int cuStreamWriteValue32_v2(std::uintptr_t handle, std::uint64_t address, std::uint32_t value, unsigned /*flags*/) {
  const std::scoped_lock lock(mutex);
  Stream& stream = streams.at(handle);
  const std::uint64_t offset = address - kDeviceOffset - reinterpret_cast<std::uintptr_t>(pinned);
  require(!is_forked, "used a stream in a forked child");
  require(capture_mode == 0, "left the thread in another capture mode");
  require(!stream.is_capturing, "put a marker into a graph");
  require(context == 1, "wrote from a context that has not pinned the memory");
  require(offset < pinned_bytes && offset % sizeof value == 0, "made the GPU write outside the pinned memory");
  if (fails(__func__)) return kNotSupported;
  stream.writes.at(stream.queued++ % stream.writes.size()) = {reinterpret_cast<std::uint32_t*>(pinned + offset), value};
  return 0;
}

// NOLINTEND(readability-identifier-naming)

// Runs the stream up to its next marker, and writes that.
void fake_advance(std::uintptr_t handle) {
  Stream& stream = streams.at(handle);
  if (stream.done == stream.queued) return;
  const Write write = stream.writes.at(stream.done++ % stream.writes.size());
  *write.word = write.value;
}

void fake_capture(std::uintptr_t handle, bool is_capturing) { streams.at(handle).is_capturing = is_capturing; }

void fake_context(std::uintptr_t current) { context = current; }

// Unpins all memory, as a reset of the context does.
void fake_reset() {
  pinned = nullptr;
  pinned_bytes = 0;
}

std::size_t fake_markers() {
  std::size_t all = 0;
  for (const Stream& stream : streams) all += stream.queued;
  return all;
}
}
