#include <cuda.h>

#include "kernels/nvidia.h"

namespace whichrank::kernels {
namespace {

// clang-format off
#define WHICHRANK_DRIVER_CALLS(X) \
  X(cuInit) X(cuGetErrorName) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) X(cuDeviceGetAttribute) \
  X(cuDeviceGetPCIBusId) X(cuDeviceTotalMem) X(cuDeviceCanAccessPeer) X(cuDevicePrimaryCtxRetain) X(cuCtxSetCurrent) \
  X(cuCtxEnablePeerAccess) X(cuModuleLoadData) X(cuModuleGetFunction) X(cuLaunchKernel) X(cuEventCreate) \
  X(cuEventRecord) X(cuEventQuery) X(cuEventElapsedTime) X(cuMemGetInfo) X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) \
  X(cuMemHostGetDevicePointer) X(cuMemcpyHtoD) X(cuMemcpyDtoH) X(cuIpcGetMemHandle) X(cuIpcOpenMemHandle) \
  X(cuMemGetAllocationGranularity) X(cuMemCreate) X(cuMemExportToShareableHandle) X(cuMemImportFromShareableHandle) \
  X(cuMemAddressReserve) X(cuMemMap) X(cuMemSetAccess) X(cuMemGetHandleForAddressRange) X(cuMemRelease) \
  X(cuMemUnmap) X(cuMemAddressFree) X(cuDeviceGetUuid)
// clang-format on

struct Driver {
#define WHICHRANK_DECLARE(name) decltype(&::name) name = nullptr;  // NOLINT(bugprone-macro-parentheses)
  WHICHRANK_DRIVER_CALLS(WHICHRANK_DECLARE)
} driver;

// Asks for each call as CUDA 12.0 had it, so that any later driver serves.
void load_driver() {
  constexpr int kVersion = 12000;
  using Lookup = CUresult (*)(const char*, void**, int, cuuint64_t);
  const auto lookup = reinterpret_cast<Lookup>(::dlsym(open_nvidia_library("libcuda.so.1"), "cuGetProcAddress"));
  const auto find = [&](const char* name) {
    void* address = nullptr;
    if (lookup != nullptr && lookup(name, &address, kVersion, 0) == CUDA_SUCCESS && address != nullptr) return address;
    throw Failure(Outcome::unsupported, std::string("the driver lacks CUDA 12's ") + name);
  };
#define WHICHRANK_FIND(name) driver.name = reinterpret_cast<decltype(driver.name)>(find(#name));
  WHICHRANK_DRIVER_CALLS(WHICHRANK_FIND)
}

Outcome meaning_of(CUresult result) {
  switch (result) {
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_NVLINK_UNCORRECTABLE:
    case CUDA_ERROR_HARDWARE_STACK_ERROR:
      return Outcome::hardware_error;
    case CUDA_ERROR_OUT_OF_MEMORY:
    case CUDA_ERROR_CONTEXT_ALREADY_IN_USE:
    case CUDA_ERROR_MPS_CONNECTION_FAILED:
    case CUDA_ERROR_MPS_RPC_FAILURE:
    case CUDA_ERROR_MPS_SERVER_NOT_READY:
    case CUDA_ERROR_MPS_MAX_CLIENTS_REACHED:
    case CUDA_ERROR_MPS_MAX_CONNECTIONS_REACHED:
    case CUDA_ERROR_MPS_CLIENT_TERMINATED:
      return Outcome::busy;
    case CUDA_ERROR_NOT_SUPPORTED:
    case CUDA_ERROR_NO_BINARY_FOR_GPU:
    case CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
    case CUDA_ERROR_JIT_COMPILER_NOT_FOUND:
    case CUDA_ERROR_INVALID_IMAGE:
    case CUDA_ERROR_TOO_MANY_PEERS:
      return Outcome::unsupported;
    case CUDA_ERROR_DEVICE_UNAVAILABLE:
      return Outcome::unavailable;
    case CUDA_ERROR_NO_DEVICE:
      return Outcome::no_device;
    case CUDA_ERROR_STUB_LIBRARY:
      return Outcome::absent;
    case CUDA_ERROR_SYSTEM_DRIVER_MISMATCH:
      return Outcome::version_mismatch;
    case CUDA_ERROR_SYSTEM_NOT_READY:
      return Outcome::fabric_not_ready;
    default:
      return Outcome::refused;
  }
}

std::string describe(const char* call, CUresult result) {
  const char* name = nullptr;
  driver.cuGetErrorName(result, &name);
  return std::string(call) + " gave " + (name != nullptr ? name : "error " + std::to_string(result));
}

void check(const char* call, CUresult result) {
  if (result != CUDA_SUCCESS) throw Failure(meaning_of(result), describe(call, result));
}

#define WHICHRANK_CALL(name, ...) check(#name, driver.name(__VA_ARGS__))

// A GPU that does not start gives one of two errors that say nothing more.
void initialise() {
  const CUresult result = driver.cuInit(0);
  const bool unexplained = result == CUDA_ERROR_UNKNOWN || result == CUDA_ERROR_NOT_INITIALIZED;
  if (unexplained) throw Failure(Outcome::driver_error, describe("cuInit", result));
  check("cuInit", result);
}

// "GPU-68925649-66b9-13c7-edb9-5687efe9e4d5".
std::string uuid_text(const CUuuid& uuid) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text = "GPU";
  for (std::size_t i = 0; i < sizeof uuid.bytes; ++i) {
    const auto byte = static_cast<unsigned char>(uuid.bytes[i]);
    if (i == 0 || i == 4 || i == 6 || i == 8 || i == 10) text += '-';
    text += {kDigits[byte / 16], kDigits[byte % 16]};
  }
  return text;
}

class CudaDevice : public Device {
 public:
  CudaDevice(int index, int count) {
    constexpr auto kMpsEnabled = static_cast<CUdevice_attribute>(133);     // from CUDA 12.3 on
    constexpr auto kFabricHandles = static_cast<CUdevice_attribute>(128);  // likewise
    std::array<char, 256> text{};
    std::size_t total = 0;
    CUuuid id{};
    WHICHRANK_CALL(cuDeviceGet, &device_, index);
    WHICHRANK_CALL(cuDeviceGetUuid, &id, device_);
    uuid = uuid_text(id);
    WHICHRANK_CALL(cuDeviceGetName, text.data(), text.size(), device_);
    info.name = text.data();
    WHICHRANK_CALL(cuDeviceGetPCIBusId, text.data(), text.size(), device_);
    info.address = sysfs_address(text.data());
    WHICHRANK_CALL(cuDeviceTotalMem, &total, device_);
    info.index = index;
    info.total_bytes = static_cast<std::int64_t>(total);
    info.units = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    info.peak_bytes_per_second = 2e3 * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) *
                                 attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 8;
    info.unified_memory = attribute(CU_DEVICE_ATTRIBUTE_INTEGRATED) != 0;
    info.partition = info.name.find("MIG") != std::string::npos;
    info.exclusive = attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_MODE) != CU_COMPUTEMODE_DEFAULT;
    info.mps = attribute(kMpsEnabled) != 0;
    info.cumem = attribute(CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED) != 0 &&
                 attribute(CU_DEVICE_ATTRIBUTE_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR_SUPPORTED) != 0;
    info.dma_buf = attribute(CU_DEVICE_ATTRIBUTE_DMA_BUF_SUPPORTED) != 0;
    info.gpudirect_rdma = attribute(CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_SUPPORTED) != 0;
    info.fabric_handles = attribute(kFabricHandles) != 0;
    info.holds_page_cache = attribute(CU_DEVICE_ATTRIBUTE_PAGEABLE_MEMORY_ACCESS_USES_HOST_PAGE_TABLES) != 0;
    for (int other = 0; other < count; ++other) {
      CUdevice peer = 0;
      int claims = 0;
      if (other == index || driver.cuDeviceGet(&peer, other) != CUDA_SUCCESS) continue;
      if (driver.cuDeviceCanAccessPeer(&claims, device_, peer) == CUDA_SUCCESS && claims != 0)
        info.peers.push_back(other);
    }
  }

  void open() override {
    CUmodule module = nullptr;
    WHICHRANK_CALL(cuDevicePrimaryCtxRetain, &context_, device_);
    bind();
    WHICHRANK_CALL(cuModuleLoadData, &module, whichrank_kernel_image);
    for (std::size_t i = 0; i < kernels_.size(); ++i)
      WHICHRANK_CALL(cuModuleGetFunction, &kernels_[i], module, kKernelNames[i]);
    for (CUevent& event : events_) WHICHRANK_CALL(cuEventCreate, &event, CU_EVENT_DEFAULT);
  }

  void bind() override { WHICHRANK_CALL(cuCtxSetCurrent, context_); }

  std::uint64_t free_bytes() override {
    std::size_t free = 0;
    std::size_t total = 0;
    WHICHRANK_CALL(cuMemGetInfo, &free, &total);
    return free;
  }

  Address allocate(std::uint64_t bytes) override {
    CUdeviceptr address = 0;
    WHICHRANK_CALL(cuMemAlloc, &address, bytes);
    return address;
  }

  // cuMemFree waits for the whole GPU, and cuMemUnmap does not.
  Address allocate_piece(std::uint64_t bytes) override {
    if (!info.cumem) return allocate(bytes);
    const CUmemAllocationProp properties = memory_properties(CU_MEM_HANDLE_TYPE_NONE);
    CUmemGenericAllocationHandle memory = 0;
    WHICHRANK_CALL(cuMemCreate, &memory, bytes, &properties, 0);
    const Address address = map(memory, bytes);
    WHICHRANK_CALL(cuMemRelease, memory);  // the mapping keeps it
    return address;
  }

  void release_piece(Address address, std::uint64_t bytes) override {
    if (!info.cumem) return WHICHRANK_CALL(cuMemFree, address);
    WHICHRANK_CALL(cuMemUnmap, address, bytes);
    WHICHRANK_CALL(cuMemAddressFree, address, bytes);
  }

  Address allocate_on_host(std::uint64_t bytes) override {
    void* host = nullptr;
    CUdeviceptr address = 0;
    WHICHRANK_CALL(cuMemHostAlloc, &host, bytes, CU_MEMHOSTALLOC_DEVICEMAP);
    WHICHRANK_CALL(cuMemHostGetDevicePointer, &address, host, 0);
    return address;
  }

  void upload(Address to, const void* from, std::size_t bytes) override {
    WHICHRANK_CALL(cuMemcpyHtoD, to, from, bytes);
  }
  void download(void* to, Address from, std::size_t bytes) override { WHICHRANK_CALL(cuMemcpyDtoH, to, from, bytes); }

  void launch(Kernel kernel, unsigned blocks, void* arguments) override {
    WHICHRANK_CALL(cuLaunchKernel, kernels_.at(static_cast<std::size_t>(kernel)), blocks, 1, 1, kBlockThreads, 1, 1, 0,
                   nullptr, &arguments, nullptr);
  }

  void record(int event) override { WHICHRANK_CALL(cuEventRecord, events_.at(event), nullptr); }

  bool reached(int event) override {
    const CUresult result = driver.cuEventQuery(events_.at(event));
    if (result != CUDA_ERROR_NOT_READY) check("a kernel", result);
    return result == CUDA_SUCCESS;
  }

  double seconds_between(int first_event, int second_event) override {
    float milliseconds = 0;
    WHICHRANK_CALL(cuEventElapsedTime, &milliseconds, events_.at(first_event), events_.at(second_event));
    return milliseconds / 1e3;
  }

  SharedBuffer share(bool cumem, std::uint64_t least_bytes) override {
    SharedBuffer buffer{.bytes = least_bytes};
    if (!cumem) {
      CUipcMemHandle handle;
      buffer.address = allocate(buffer.bytes);
      WHICHRANK_CALL(cuIpcGetMemHandle, &handle, buffer.address);
      buffer.handle = same_bits<decltype(buffer.handle)>(handle);
      return buffer;
    }
    const CUmemAllocationProp properties = memory_properties(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    std::size_t granule = 0;
    CUmemGenericAllocationHandle memory = 0;
    WHICHRANK_CALL(cuMemGetAllocationGranularity, &granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
    buffer.bytes = (least_bytes + granule - 1) / granule * granule;
    WHICHRANK_CALL(cuMemCreate, &memory, buffer.bytes, &properties, 0);
    WHICHRANK_CALL(cuMemExportToShareableHandle, &buffer.descriptor, memory, CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR,
                   0);
    buffer.address = map(memory, buffer.bytes);
    return buffer;
  }

  Address open_shared(const SharedBuffer& buffer) override {
    if (buffer.descriptor < 0) {
      CUdeviceptr address = 0;
      WHICHRANK_CALL(cuIpcOpenMemHandle, &address, same_bits<CUipcMemHandle>(buffer.handle),
                     CU_IPC_MEM_LAZY_ENABLE_PEER_ACCESS);
      return address;
    }
    CUmemGenericAllocationHandle memory = 0;
    WHICHRANK_CALL(cuMemImportFromShareableHandle, &memory,
                   reinterpret_cast<void*>(static_cast<std::intptr_t>(buffer.descriptor)),
                   CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR);
    return map(memory, buffer.bytes);
  }

  void reach(Device& peer) override {
    const CUresult result = driver.cuCtxEnablePeerAccess(static_cast<CudaDevice&>(peer).context_, 0);
    if (result != CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED) check("cuCtxEnablePeerAccess", result);
  }

  int dma_buf(Address address, std::uint64_t bytes) override {
    int descriptor = -1;
    if (!info.dma_buf) throw Failure(Outcome::unsupported, "the GPU's driver does not offer it");
    WHICHRANK_CALL(cuMemGetHandleForAddressRange, &descriptor, address, bytes, CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, 0);
    return descriptor;
  }

 private:
  // 0 if this driver does not know it.
  int attribute(CUdevice_attribute which) const {
    int value = 0;
    return driver.cuDeviceGetAttribute(&value, which, device_) == CUDA_SUCCESS ? value : 0;
  }

  CUmemAllocationProp memory_properties(CUmemAllocationHandleType handles) const {
    return {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
            .requestedHandleTypes = handles,
            .location = {CU_MEM_LOCATION_TYPE_DEVICE, device_}};
  }

  Address map(CUmemGenericAllocationHandle memory, std::size_t bytes) const {
    const CUmemAccessDesc access{{CU_MEM_LOCATION_TYPE_DEVICE, device_}, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
    CUdeviceptr address = 0;
    WHICHRANK_CALL(cuMemAddressReserve, &address, bytes, 0, 0, 0);
    WHICHRANK_CALL(cuMemMap, address, bytes, 0, memory, 0);
    WHICHRANK_CALL(cuMemSetAccess, address, bytes, &access, 1);
    return address;
  }

  CUdevice device_ = 0;
  CUcontext context_ = nullptr;
  std::array<CUfunction, kKernelNames.size()> kernels_{};
  std::array<CUevent, kEvents> events_{};
};

class CudaRuntime : public Runtime {
 public:
  std::vector<std::unique_ptr<Device>> start() override {
    int count = 0;
    load_driver();
    initialise();
    WHICHRANK_CALL(cuDeviceGetCount, &count);
    std::vector<std::unique_ptr<Device>> devices(count);
    for (int index = 0; index < count; ++index) devices[index] = std::make_unique<CudaDevice>(index, count);
    return devices;
  }

  std::unique_ptr<Monitor> monitor() override { return open_nvml(); }
};

}  // namespace
}  // namespace whichrank::kernels

whichrank::kernels::Runtime* whichrank_runtime() {
  static whichrank::kernels::CudaRuntime runtime;
  return &runtime;
}
