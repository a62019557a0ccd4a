#include "inspect/memory.h"

#include <sys/uio.h>

#include <algorithm>

namespace whichrank::inspect {
namespace {

constexpr std::size_t kPageBytes = 4096;
constexpr std::size_t kMostCachedPages = 4096;

}  // namespace

std::string read_memory(int pid, Address address, std::size_t size) {
  std::string bytes(size, '\0');
  const iovec ours{bytes.data(), size};
  const iovec theirs{reinterpret_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(::process_vm_readv(pid, &ours, 1, &theirs, 1, 0), 0));
  return bytes;
}

std::string CachedMemory::bytes(Address address, std::size_t size) {
  std::string result;
  while (result.size() < size) {
    if (pages_.size() == kMostCachedPages) forget();
    const Address next = address + result.size();
    const std::size_t offset = next % kPageBytes;
    std::string& page = pages_[next - offset];
    if (page.empty()) {
      page = read_memory(pid_, next - offset, kPageBytes);
      page.resize(kPageBytes);
    }
    result.append(page, offset, size - result.size());
  }
  return result;
}

}  // namespace whichrank::inspect
