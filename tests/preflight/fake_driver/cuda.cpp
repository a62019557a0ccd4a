#include <cuda.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <atomic>
#include <bit>
#include <csignal>
#include <cstring>
#include <map>
#include <mutex>
#include <set>

#include "kernels/abi.h"
#include "tests/preflight/fake_driver/faults.h"

// For the fake NVML.
extern "C" {
std::atomic<bool> fake_has_importer;
}

namespace fake {
namespace {

using namespace whichrank::kernels;
using namespace std::chrono_literals;

constexpr std::size_t kMemory = 20 << 20;
constexpr int kUnits = 4;
constexpr Word kStuckPiece = (4 << 20) / sizeof(Cell);

constexpr auto kInitTime = 190ms;
constexpr auto kContextTime = 120ms;
constexpr auto kSweepTime = 32ms;
constexpr auto kFreeTime = 90ms;

struct Gpu {
  double clock = 0;  // in ms; it advances by a model, so that no test depends on timing
  bool hung = false;
  std::size_t used = 0;
  int sweeps = 0;
  std::set<int> reaches;
};

struct Allocation {
  int gpu;
  int file;
  std::size_t bytes;
};

std::array<Gpu, 8> gpus;
std::map<CUdeviceptr, Allocation> allocations;
std::recursive_mutex mutex;
thread_local int current = -1;

void sleep_forever() {
  for (;;) ::pause();
}

CUdeviceptr map_file(int file, std::size_t bytes, CUdeviceptr at = 0) {
  void* memory = ::mmap(reinterpret_cast<void*>(at), bytes, PROT_READ | PROT_WRITE,
                        MAP_SHARED | (at != 0 ? MAP_FIXED : 0), file, 0);
  const std::lock_guard lock(mutex);
  allocations[reinterpret_cast<CUdeviceptr>(memory)] = {current, file, bytes};
  return reinterpret_cast<CUdeviceptr>(memory);
}

int create_file(std::size_t bytes) {
  const int file = ::memfd_create("gpu", 0);
  return ::ftruncate(file, static_cast<off_t>(bytes)) == 0 ? file : -1;
}

Allocation allocation_at(CUdeviceptr address) {
  const std::lock_guard lock(mutex);
  return allocations.at(address);
}

// How many memory kernels have been launched since another process came; negative until it does.
int sweeps_since_arrival() { return gpus.at(current).sweeps - number("FAKE_ARRIVAL", 1 << 30); }

std::size_t free_memory() {
  constexpr std::size_t kNewcomersContext = 1 << 20;
  if (has_fault("full", current)) return 0;
  return kMemory - gpus.at(current).used - (sweeps_since_arrival() >= 0 ? kNewcomersContext : 0);
}

// For the time that these take on a whole card.
void delay_for(std::size_t bytes, std::chrono::milliseconds time) { delay(time * bytes / (kMemory * 7 / 8)); }

bool claims_peer(int a, int b) { return !has_fault("no-peers") && (!has_fault("islands") || a / 4 == b / 4); }

CUresult run_sweep(bool fills, const SweepArguments& arguments) {
  const Allocation memory = allocation_at(arguments.cells);
  const bool remote = memory.gpu != current;
  const bool is_sweep = memory.bytes > 2 << 20 || arguments.first > 0;
  Gpu& gpu = gpus.at(current);
  if (remote && !gpu.reaches.contains(memory.gpu)) return CUDA_ERROR_ILLEGAL_ADDRESS;
  if (is_sweep && has_fault("ecc", current)) return CUDA_ERROR_ECC_UNCORRECTABLE;
  if (is_sweep && has_fault("crash", current)) std::raise(SIGSEGV);
  gpu.hung |=
      remote ? has_fault("peer-hang", current, memory.gpu) : has_fault(is_sweep ? "memory-hang" : "hang", current);
  if (is_sweep) delay_for(memory.bytes, kSweepTime);
  if (is_sweep) ++gpu.sweeps;
  // The work on two pieces, which is four kernels, ends long before a context is made.
  if (is_sweep && sweeps_since_arrival() >= 4) std::fputs("the newcomer was refused memory\n", stderr);
  if (gpu.hung) return CUDA_SUCCESS;  // work done here would hold up the caller, which a hung GPU does not
  gpu.clock += static_cast<double>(arguments.count) * sizeof(Cell) /
               (remote && has_fault("peer-slow", current, memory.gpu) ? 2e7 : 2e8);
  // Such a link keeps what is written to itself: it reads back well, and the peer never gets it.
  if (remote && has_fault("peer-lost", current, memory.gpu)) return CUDA_SUCCESS;

  auto* cells = reinterpret_cast<Cell*>(arguments.cells);
  auto& found = *reinterpret_cast<Mismatches*>(arguments.mismatches);
  for (Word i = 0; i < arguments.count; ++i) {
    const Cell expected = arguments.pattern.at(arguments.first + i);
    if (fills) cells[i] = expected;
    if (const Word wrong = cells[i].low ^ expected.low; wrong != 0) {
      found.bits += std::popcount(wrong);
      found.first_bit = std::min(found.first_bit, (arguments.first + i) * 128 + std::countr_zero(wrong));
    }
  }
  if (fills && is_sweep && arguments.first == kStuckPiece && has_fault("stuck-bit", current)) cells[1].low |= 8U;
  if (fills && (remote ? has_fault("peer-corrupt", current, memory.gpu)
                       : !is_sweep && memory.bytes == 2 << 20 && has_fault("ipc-corrupt", current))) {
    cells[1].low ^= 1U;
  }
  return CUDA_SUCCESS;
}

CUresult launch(CUfunction kernel, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, CUstream,
                void** arguments, void**) {
  const std::string name = reinterpret_cast<const char*>(kernel);
  if (name != "compute") return run_sweep(name == "fill", *static_cast<SweepArguments*>(arguments[0]));
  auto* units = reinterpret_cast<UnitResult*>(static_cast<ComputeArguments*>(arguments[0])->units);
  const unsigned tested = bit_of(kCircuits) - 1 - (has_fault("no-fp8", current) ? bit_of(kTensorFp8) : 0);
  for (int unit = 0; unit < kUnits; ++unit) {
    units[unit] = {tested, has_fault("all-units-wrong", current) ? bit_of(kTensorFp8) : 0};
    if (unit == 2 && has_fault("unit-wrong", current)) units[unit].wrong |= 1U << number("FAKE_CIRCUIT", kTensorFp16);
  }
  gpus.at(current).clock += has_fault("slow", current) ? 3 : 1;
  return CUDA_SUCCESS;
}

CUresult initialise(unsigned) {
  if (has_fault("slow-start")) sleep_forever();
  if (has_fault("mismatch")) return CUDA_ERROR_SYSTEM_DRIVER_MISMATCH;
  if (has_fault("no-fabric")) return CUDA_ERROR_SYSTEM_NOT_READY;
  if (has_fault("no-start")) return CUDA_ERROR_UNKNOWN;
  delay(kInitTime);
  std::puts("a driver that talks");
  std::fflush(stdout);
  return gpu_count() > 0 ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult get_attribute(int* value, CUdevice_attribute attribute, CUdevice gpu) {
  const std::map<int, int> values = {
      {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, kUnits},
      {CU_DEVICE_ATTRIBUTE_COMPUTE_MODE, has_fault("exclusive", gpu) ? CU_COMPUTEMODE_EXCLUSIVE_PROCESS : 0},
      {CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED, 1},
      {CU_DEVICE_ATTRIBUTE_INTEGRATED, has_fault("unified", gpu)},
      {CU_DEVICE_ATTRIBUTE_MPS_ENABLED, has_fault("mps", gpu)},
      {CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED, !has_fault("no-cumem", gpu)},
      {CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED, 1}};
  *value = values.contains(attribute) ? values.at(attribute) : 0;
  return CUDA_SUCCESS;
}

CUresult allocate(CUdeviceptr* address, std::size_t bytes) {
  if (bytes > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
  if (bytes >= 1 << 20) gpus.at(current).used += bytes;  // small ones share a page
  *address = map_file(create_file(bytes), bytes);
  return CUDA_SUCCESS;
}

CUresult create(CUmemGenericAllocationHandle* memory, std::size_t bytes, const CUmemAllocationProp*,
                unsigned long long) {
  if (bytes > free_memory()) return CUDA_ERROR_OUT_OF_MEMORY;
  gpus.at(current).used += bytes;
  if (free_memory() < kMemory / 16) std::fputs("no room is left for a newcomer\n", stderr);
  *memory = create_file(bytes);
  return CUDA_SUCCESS;
}

CUresult release(CUdeviceptr address) {
  const Allocation memory = allocation_at(address);
  delay_for(memory.bytes, kFreeTime);
  gpus.at(current).used -= memory.bytes;
  ::munmap(reinterpret_cast<void*>(address), memory.bytes);
  ::close(memory.file);
  return CUDA_SUCCESS;
}

CUresult get_ipc_handle(CUipcMemHandle* handle, CUdeviceptr address) {
  fake_has_importer = true;
  if (has_fault("export-stall", current)) sleep_forever();
  std::snprintf(handle->reserved, sizeof handle->reserved, "/proc/%d/fd/%d", ::getpid(), allocation_at(address).file);
  return CUDA_SUCCESS;
}

CUresult open_ipc_handle(CUdeviceptr* address, CUipcMemHandle handle, unsigned) {
  const int file = ::open(handle.reserved, O_RDWR);
  if (file < 0 || has_fault("no-legacy-import", current)) return CUDA_ERROR_INVALID_VALUE;
  *address = map_file(file, ::lseek(file, 0, SEEK_END));
  return CUDA_SUCCESS;
}

template <typename To, typename From>
CUresult give(To* to, From value) {
  *to = (To)value;  // numbers and handles alike
  return CUDA_SUCCESS;
}

CUresult succeed() { return CUDA_SUCCESS; }

// Checks that `function` has the call's signature.
#define CALL(name, ...) \
  {#name, reinterpret_cast<void*>(static_cast<decltype(&name)>(__VA_ARGS__))}  // NOLINT(bugprone-macro-parentheses)

const std::map<std::string, void*> kCalls = {
    CALL(cuInit, initialise),
    CALL(cuGetErrorName, [](CUresult, const char**) { return CUDA_ERROR_INVALID_VALUE; }),
    CALL(cuDeviceGetCount,
         [](int* count) { return give(count, gpu_count() - (has_fault("lost", gpu_count() - 1) ? 1 : 0)); }),
    CALL(cuDeviceGet, [](CUdevice* gpu, int index) { return give(gpu, index); }),
    CALL(cuDeviceGetName,
         [](char* name, int size, CUdevice gpu) {
           std::snprintf(name, size, "Fake GPU%s", has_fault("mig", gpu) ? " MIG 1g.10gb" : "");
           return succeed();
         }),
    CALL(cuDeviceGetPCIBusId,
         [](char* text, int size, CUdevice gpu) {
           write_address(text, size, gpu, "0000");
           return succeed();
         }),
    CALL(cuDeviceGetAttribute, get_attribute),
    CALL(cuDeviceTotalMem, [](std::size_t* bytes, CUdevice) { return give(bytes, kMemory); }),
    CALL(cuDeviceCanAccessPeer, [](int* claims, CUdevice a, CUdevice b) { return give(claims, claims_peer(a, b)); }),
    CALL(cuDevicePrimaryCtxRetain,
         [](CUcontext* context, CUdevice gpu) {
           if (has_fault("context-stall", gpu)) sleep_forever();
           if (has_fault("keep-off", gpu)) std::fputs("a forbidden GPU was opened\n", stderr);
           delay(kContextTime);
           return has_fault("taken", gpu) ? CUDA_ERROR_DEVICE_UNAVAILABLE : give(context, &gpus.at(gpu));
         }),
    CALL(cuCtxSetCurrent,
         [](CUcontext context) { return give(&current, reinterpret_cast<Gpu*>(context) - gpus.data()); }),
    CALL(cuCtxEnablePeerAccess,
         [](CUcontext peer, unsigned) {
           const bool added =
               gpus.at(current).reaches.insert(static_cast<int>(reinterpret_cast<Gpu*>(peer) - gpus.data())).second;
           return added ? CUDA_SUCCESS : CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED;
         }),
    CALL(cuModuleLoadData,
         [](CUmodule*, const void*) {
           return has_fault("too-new", current) ? CUDA_ERROR_NO_BINARY_FOR_GPU : succeed();
         }),
    CALL(cuModuleGetFunction, [](CUfunction* kernel, CUmodule, const char* name) { return give(kernel, name); }),
    CALL(cuLaunchKernel, launch),
    CALL(cuEventCreate, [](CUevent* event, unsigned) { return give(event, new double(0)); }),
    CALL(cuEventRecord,
         [](CUevent event, CUstream) { return give(reinterpret_cast<double*>(event), gpus.at(current).clock); }),
    CALL(cuEventQuery, [](CUevent) { return gpus.at(current).hung ? CUDA_ERROR_NOT_READY : CUDA_SUCCESS; }),
    CALL(cuEventElapsedTime,
         [](float* time, CUevent a, CUevent b) {
           return give(time, *reinterpret_cast<double*>(b) - *reinterpret_cast<double*>(a));
         }),
    CALL(cuMemGetInfo,
         [](std::size_t* free, std::size_t* total) {
           *total = kMemory;
           return give(free, free_memory());
         }),
    CALL(cuMemAlloc, allocate),
    CALL(cuMemFree, release),
    CALL(cuMemHostAlloc,
         [](void** host, std::size_t bytes, unsigned) { return give(host, map_file(create_file(bytes), bytes)); }),
    CALL(cuMemHostGetDevicePointer, [](CUdeviceptr* address, void* host, unsigned) { return give(address, host); }),
    CALL(cuMemcpyHtoD,
         [](CUdeviceptr to, const void* from, std::size_t bytes) {
           std::memcpy(reinterpret_cast<void*>(to), from, bytes);
           return succeed();
         }),
    CALL(cuMemcpyDtoH,
         [](void* to, CUdeviceptr from, std::size_t bytes) {
           std::memcpy(to, reinterpret_cast<void*>(from), bytes);
           return succeed();
         }),
    CALL(cuIpcGetMemHandle, get_ipc_handle),
    CALL(cuIpcOpenMemHandle, open_ipc_handle),
    CALL(cuMemGetAllocationGranularity, [](std::size_t* bytes, const CUmemAllocationProp*,
                                           CUmemAllocationGranularity_flags) { return give(bytes, 2 << 20); }),
    CALL(cuMemCreate, create),
    CALL(cuMemRelease, [](CUmemGenericAllocationHandle) { return succeed(); }),
    CALL(cuMemUnmap, [](CUdeviceptr address, std::size_t) { return release(address); }),
    CALL(cuMemAddressFree, [](CUdeviceptr, std::size_t) { return succeed(); }),
    CALL(cuDeviceGetUuid,
         [](CUuuid* uuid, CUdevice gpu) {
           std::memset(uuid->bytes, 0xA0 + gpu, sizeof uuid->bytes);
           return succeed();
         }),
    CALL(cuMemExportToShareableHandle,
         [](void* file, CUmemGenericAllocationHandle memory, CUmemAllocationHandleType, unsigned long long) {
           return give(static_cast<int*>(file), ::dup(static_cast<int>(memory)));
         }),
    CALL(cuMemImportFromShareableHandle,
         [](CUmemGenericAllocationHandle* memory, void* file, CUmemAllocationHandleType) {
           return has_fault("no-cumem-import", current) ? CUDA_ERROR_OPERATING_SYSTEM : give(memory, file);
         }),
    CALL(cuMemAddressReserve,
         [](CUdeviceptr* address, std::size_t bytes, std::size_t, CUdeviceptr, unsigned long long) {
           return give(address, ::mmap(nullptr, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
         }),
    CALL(cuMemMap,
         [](CUdeviceptr address, std::size_t bytes, std::size_t, CUmemGenericAllocationHandle memory,
            unsigned long long) {
           map_file(static_cast<int>(memory), bytes, address);
           return succeed();
         }),
    CALL(cuMemSetAccess, [](CUdeviceptr, std::size_t, const CUmemAccessDesc*, std::size_t) { return succeed(); }),
    CALL(cuMemGetHandleForAddressRange, [](void*, CUdeviceptr, std::size_t, CUmemRangeHandleType,
                                           unsigned long long) { return CUDA_ERROR_NOT_SUPPORTED; }),
};

}  // namespace
}  // namespace fake

#undef cuGetProcAddress
extern "C" CUresult cuGetProcAddress(const char* name, void** address, int /*version*/, cuuint64_t /*flags*/) {
  if (!fake::kCalls.contains(name)) return CUDA_ERROR_NOT_FOUND;
  *address = fake::kCalls.at(name);
  return CUDA_SUCCESS;
}
