#pragma once

#include <array>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include "kernels/abi.h"
#include "lib/model/probe.h"

// The little that the probes need of a vendor's runtime. Each module implements it, and holds no logic of its own.

namespace whichrank::kernels {

// What any call here throws.
struct Failure : std::runtime_error {
  Failure(Outcome kind, const std::string& detail) : std::runtime_error(detail), outcome(kind) {}
  Outcome outcome;
};

enum class Kernel { fill, verify, compute };
inline constexpr std::array<const char*, 3> kKernelNames = {"fill", "verify", "compute"};

inline constexpr int kEvents = 8;

// A buffer that another process can open: through `descriptor` if it is a cuMem one, or else through `handle`.
struct SharedBuffer {
  Address address = 0;
  std::uint64_t bytes = 0;
  int descriptor = -1;
  std::array<char, 64> handle{};
};

// Work on a device runs in the order given. Only copies wait for it, so a probe can always give up on a kernel.
class Device {
 public:
  virtual ~Device() = default;

  // Creates the context and loads the kernels. Then bind() lets any other thread use them.
  virtual void open() = 0;
  virtual void bind() = 0;

  virtual std::uint64_t free_bytes() = 0;
  virtual Address allocate(std::uint64_t bytes) = 0;
  // Where the driver allows, releasing a piece does not wait for the work on others. Its size is a multiple of 2 MiB.
  virtual Address allocate_piece(std::uint64_t bytes) = 0;
  virtual void release_piece(Address address, std::uint64_t bytes) = 0;
  virtual Address allocate_on_host(std::uint64_t bytes) = 0;
  virtual void upload(Address to, const void* from, std::size_t bytes) = 0;
  virtual void download(void* to, Address from, std::size_t bytes) = 0;

  virtual void launch(Kernel kernel, unsigned blocks, void* arguments) = 0;
  virtual void record(int event) = 0;
  virtual bool reached(int event) = 0;
  virtual double seconds_between(int first_event, int second_event) = 0;

  virtual SharedBuffer share(bool cumem, std::uint64_t least_bytes) = 0;
  virtual Address open_shared(const SharedBuffer& buffer) = 0;
  virtual void reach(Device& peer) = 0;
  virtual int dma_buf(Address address, std::uint64_t bytes) = 0;

  GpuInfo info;
  std::string uuid;  // as NVIDIA_VISIBLE_DEVICES spells it; empty for other vendors
};

struct MemoryUse {
  std::int64_t used = 0;
  std::int64_t free = 0;
};

// The vendor's management library, which needs no context.
class Monitor {
 public:
  virtual ~Monitor() = default;
  virtual std::map<std::string, MemoryUse> memory_use() = 0;                             // by PCI address
  virtual std::vector<std::int64_t> bytes_of_processes(const std::string& address) = 0;  // empty if it does not say
  virtual std::vector<GpuHealth> health() = 0;
};

class Runtime {
 public:
  virtual ~Runtime() = default;
  virtual std::vector<std::unique_ptr<Device>> start() = 0;
  virtual std::unique_ptr<Monitor> monitor() = 0;
};

// "0000:5d:00.0", as sysfs writes it, from any library's spelling.
inline std::string sysfs_address(const char* text) {
  std::string address = text;
  for (char& c : address) c = c >= 'A' && c <= 'F' ? static_cast<char>(c - 'A' + 'a') : c;
  while (address.size() > 12 && address.front() == '0') address.erase(0, 1);
  return address;
}

}  // namespace whichrank::kernels

// The compiled kernels, and a module's one entry point.
extern "C" const char whichrank_kernel_image[];
extern "C" [[gnu::visibility("default")]] whichrank::kernels::Runtime* whichrank_runtime();
