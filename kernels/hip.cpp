#include <hip/hip_runtime_api.h>

#include "kernels/runtime.h"

namespace whichrank::kernels {
namespace {

Outcome meaning_of(hipError_t result) {
  switch (result) {
    case hipErrorECCNotCorrectable:
      return Outcome::hardware_error;
    case hipErrorOutOfMemory:
      return Outcome::busy;
    case hipErrorNotSupported:
    case hipErrorNoBinaryForGpu:
    case hipErrorInvalidImage:
    case hipErrorInvalidKernelFile:
    case hipErrorSharedObjectInitFailed:
      return Outcome::unsupported;
    case hipErrorNoDevice:
      return Outcome::absent;
    default:
      return Outcome::refused;
  }
}

void check(const char* call, hipError_t result) {
  if (result != hipSuccess) throw Failure(meaning_of(result), std::string(call) + " gave " + hipGetErrorName(result));
}

#define WHICHRANK_CALL(name, ...) check(#name, name(__VA_ARGS__))

void* pointer(Address address) { return reinterpret_cast<void*>(address); }

// The clock is in kHz. For the HBM3 of MI300 and later, the driver reports one that makes four transfers a cycle.
double peak_bytes_per_second(const hipDeviceProp_t& properties) {
  const std::string_view architecture = properties.gcnArchName;
  const double transfers = architecture.starts_with("gfx94") || architecture.starts_with("gfx95") ? 4 : 2;
  return transfers * 1e3 * properties.memoryClockRate * properties.memoryBusWidth / 8;
}

class HipDevice : public Device {
 public:
  HipDevice(int index, int count) {
    hipDeviceProp_t properties{};
    std::array<char, 64> address{};
    WHICHRANK_CALL(hipGetDeviceProperties, &properties, index);
    WHICHRANK_CALL(hipDeviceGetPCIBusId, address.data(), address.size(), index);
    info = {.index = index,
            .rocm = true,
            .name = properties.name,
            .address = sysfs_address(address.data()),
            .units = properties.multiProcessorCount,
            .peak_bytes_per_second = peak_bytes_per_second(properties),
            .unified_memory = properties.integrated != 0,
            .total_bytes = static_cast<std::int64_t>(properties.totalGlobalMem)};
    for (int other = 0; other < count; ++other) {
      int claims = 0;
      if (other != index && hipDeviceCanAccessPeer(&claims, index, other) == hipSuccess && claims != 0)
        info.peers.push_back(other);
    }
  }

  void open() override {
    hipModule_t module = nullptr;
    bind();
    WHICHRANK_CALL(hipModuleLoadData, &module, whichrank_kernel_image);
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      WHICHRANK_CALL(hipModuleGetFunction, &kernels_[i], module, kKernelNames[i]);
    for (hipEvent_t& event : events_) WHICHRANK_CALL(hipEventCreate, &event);
  }

  void bind() override { WHICHRANK_CALL(hipSetDevice, info.index); }

  std::uint64_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    WHICHRANK_CALL(hipMemGetInfo, &free, &total);
    return free;
  }

  Address allocate(std::uint64_t bytes) override {
    void* memory = nullptr;
    WHICHRANK_CALL(hipMalloc, &memory, bytes);
    return reinterpret_cast<Address>(memory);
  }

  Address allocate_piece(std::uint64_t bytes) override { return allocate(bytes); }
  void release_piece(Address address, std::uint64_t /*bytes*/) override { WHICHRANK_CALL(hipFree, pointer(address)); }

  Address allocate_on_host(std::uint64_t bytes) override {
    void* host = nullptr;
    void* mapped = nullptr;
    WHICHRANK_CALL(hipHostMalloc, &host, bytes, hipHostMallocMapped);
    WHICHRANK_CALL(hipHostGetDevicePointer, &mapped, host, 0);
    return reinterpret_cast<Address>(mapped);
  }

  void upload(Address to, const void* from, std::size_t bytes) override {
    WHICHRANK_CALL(hipMemcpy, pointer(to), from, bytes, hipMemcpyHostToDevice);
  }
  void download(void* to, Address from, std::size_t bytes) override {
    WHICHRANK_CALL(hipMemcpy, to, pointer(from), bytes, hipMemcpyDeviceToHost);
  }

  void launch(Kernel kernel, unsigned blocks, void* arguments) override {
    WHICHRANK_CALL(hipModuleLaunchKernel, kernels_.at(static_cast<std::size_t>(kernel)), blocks, 1, 1, kBlockThreads, 1,
                   1, 0, nullptr, &arguments, nullptr);
  }

  void record(int event) override { WHICHRANK_CALL(hipEventRecord, events_.at(event), nullptr); }

  bool reached(int event) override {
    const hipError_t result = hipEventQuery(events_.at(event));
    if (result != hipErrorNotReady) check("a kernel", result);
    return result == hipSuccess;
  }

  double seconds_between(int first_event, int second_event) override {
    float milliseconds = 0;
    WHICHRANK_CALL(hipEventElapsedTime, &milliseconds, events_.at(first_event), events_.at(second_event));
    return milliseconds / 1e3;
  }

  // RCCL has no cuMem handles.
  SharedBuffer share(bool /*cumem*/, std::uint64_t least_bytes) override {
    SharedBuffer buffer{.address = allocate(least_bytes), .bytes = least_bytes};
    hipIpcMemHandle_t handle;
    WHICHRANK_CALL(hipIpcGetMemHandle, &handle, pointer(buffer.address));
    buffer.handle = same_bits<decltype(buffer.handle)>(handle);
    return buffer;
  }

  Address open_shared(const SharedBuffer& buffer) override {
    void* memory = nullptr;
    WHICHRANK_CALL(hipIpcOpenMemHandle, &memory, same_bits<hipIpcMemHandle_t>(buffer.handle),
                   hipIpcMemLazyEnablePeerAccess);
    return reinterpret_cast<Address>(memory);
  }

  void reach(Device& peer) override {
    const hipError_t result = hipDeviceEnablePeerAccess(peer.info.index, 0);
    if (result != hipErrorPeerAccessAlreadyEnabled) check("hipDeviceEnablePeerAccess", result);
  }

  int dma_buf(Address /*address*/, std::uint64_t /*bytes*/) override {
    throw Failure(Outcome::unsupported, "it is not tried on ROCm");
  }

 private:
  std::array<hipFunction_t, kKernelNames.size()> kernels_{};
  std::array<hipEvent_t, kEvents> events_{};
};

class HipRuntime : public Runtime {
 public:
  std::vector<std::unique_ptr<Device>> start() override {
    int count = 0;
    WHICHRANK_CALL(hipGetDeviceCount, &count);
    std::vector<std::unique_ptr<Device>> devices(count);
    for (int index = 0; index < count; ++index) devices[index] = std::make_unique<HipDevice>(index, count);
    return devices;
  }

  // amdgpu's counters are in sysfs.
  std::unique_ptr<Monitor> monitor() override { return nullptr; }
};

}  // namespace
}  // namespace whichrank::kernels

whichrank::kernels::Runtime* whichrank_runtime() {
  static whichrank::kernels::HipRuntime runtime;
  return &runtime;
}
