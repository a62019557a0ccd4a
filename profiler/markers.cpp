#include "profiler/markers.h"

#include <pthread.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "profiler/atomics.h"
#include "profiler/process.h"

namespace whichrank::profiler {
namespace {

using namespace counter_file;

// From cuda.h.
constexpr int kInvalidValue = 1;
constexpr int kAlreadyPinned = 712;
constexpr int kRelaxedCapture = 2;
constexpr int kMpsEnabledAttribute = 133;
constexpr unsigned kPortableAndMapped = 3;
constexpr std::uintptr_t kPerThreadStream = 2;

using GetContext = int(void** context);
using WriteValue = int(void* stream, std::uint64_t address, std::uint32_t value, unsigned flags);

GetContext* get_context = nullptr;
WriteValue* write_value = nullptr;
void* marked_context = nullptr;  // the first that had a communicator
std::uint64_t block_on_device = 0;
bool has_parents_context = false;

bool are_markers_allowed() {
  const char* setting = std::getenv(kMarkersVariable);
  return !load(has_parents_context) && (setting == nullptr || std::strcmp(setting, "0") != 0) &&
         std::getenv("CUDA_MPS_PIPE_DIRECTORY") == nullptr && loaded_library("libamdhip64.so") == nullptr;
}

// Under MPS a fault of one client's can end the others, so nothing is added to its streams.
bool may_be_mps(void* cuda) {
  auto* get_device = function_in<int(int*)>(cuda, "cuCtxGetDevice");
  auto* get_attribute = function_in<int(int*, int, int)>(cuda, "cuDeviceGetAttribute");
  int device = 0;
  if (get_device == nullptr || get_attribute == nullptr || get_device(&device) != 0) return true;
  int is_enabled = 0;
  const int error = get_attribute(&is_enabled, kMpsEnabledAttribute, device);
  return error == 0 ? is_enabled != 0 : error != kInvalidValue;  // older drivers lack the attribute
}

// A reset of the context unpins the block, so the driver is asked each time.
bool pin_block(void* cuda, void* block) {
  auto* exchange_mode = function_in<int(int*)>(cuda, "cuThreadExchangeStreamCaptureMode");
  auto* pin = function_in<int(void*, std::size_t, unsigned)>(cuda, "cuMemHostRegister_v2");
  auto* find_address = function_in<int(std::uint64_t*, void*, unsigned)>(cuda, "cuMemHostGetDevicePointer_v2");
  // In any other mode, pinning would break a graph that some thread is capturing.
  int capture_mode = kRelaxedCapture;
  if (exchange_mode == nullptr || pin == nullptr || find_address == nullptr || exchange_mode(&capture_mode) != 0)
    return false;
  std::uint64_t address = 0;
  const int error = pin(block, kMarkerBlockBytes, kPortableAndMapped);
  const bool is_pinned = (error == 0 || error == kAlreadyPinned) && find_address(&address, block, 0) == 0;
  exchange_mode(&capture_mode);
  if (is_pinned) store(block_on_device, address);
  return is_pinned;
}

}  // namespace

bool prepare_markers(File& file) {
  if (!are_markers_allowed()) return false;
  void* cuda = loaded_library("libcuda.so");
  auto* get = function_in<GetContext>(cuda, "cuCtxGetCurrent");
  auto* write = function_in<WriteValue>(cuda, "cuStreamWriteValue32_v2");
  void* context = nullptr;
  if (get == nullptr || write == nullptr || get(&context) != 0 || context == nullptr || may_be_mps(cuda)) return false;
  replace<void*>(marked_context, nullptr, context);
  if (load(marked_context) != context) return false;
  store(get_context, get);
  store(write_value, write);
  return pin_block(cuda, reinterpret_cast<char*>(&file) + kMarkerOffset);
}

void forget_parents_gpu() { store(has_parents_context, load(marked_context) != nullptr); }

bool is_lane_reached(const File& file, unsigned place, unsigned lane) {
  const auto* markers = reinterpret_cast<const Markers*>(reinterpret_cast<const char*>(&file) + kMarkerOffset);
  const std::uint64_t last = load(file.communicators[place].lanes[lane].last);
  return load(markers[place].reached[lane]) == static_cast<std::uint32_t>(last);
}

unsigned choose_lane(File& file, unsigned place, void* stream) {
  // One handle stands for each thread's own stream. The default stream's is 0, which a lane has for none.
  const auto handle = reinterpret_cast<std::uintptr_t>(stream);
  const std::uint64_t key = (handle == kPerThreadStream ? ::pthread_self() : handle) + 1;
  Lane* lanes = file.communicators[place].lanes;
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if (load(lanes[lane].stream) == key) return lane;
  }
  for (unsigned lane = 0; lane < kLanes; ++lane) {
    if (!is_lane_reached(file, place, lane)) continue;
    store(lanes[lane].stream, key);
    return lane;
  }
  return kLanes;
}

bool queue_marker(unsigned place, unsigned lane, void* stream, std::uint64_t launch) {
  const int saved_errno = errno;
  const std::uint64_t word = load(block_on_device) + place * sizeof(Markers) + lane * sizeof(std::uint32_t);
  void* context = nullptr;
  const bool is_queued = load(get_context) != nullptr && load(get_context)(&context) == 0 &&
                         context == load(marked_context) &&
                         load(write_value)(stream, word, static_cast<std::uint32_t>(launch), 0) == 0;
  errno = saved_errno;
  return is_queued;
}

}  // namespace whichrank::profiler
