#pragma once

#include <cstdint>
#include <cstring>
#include <string>
#include <unordered_map>

namespace whichrank::inspect {

using Address = std::uint64_t;

// Up to `size` bytes of another process. Fewer if the range ends in memory that is not mapped, or is a device's.
std::string read_memory(int pid, Address address, std::size_t size);

// For many small reads. What cannot be read is zeros, so a bad pointer leads to a null one.
class CachedMemory {
 public:
  explicit CachedMemory(int pid) : pid_(pid) {}

  std::string bytes(Address address, std::size_t size);
  void forget() { pages_.clear(); }

  template <typename T = Address>
  T at(Address address) {
    T value{};
    std::memcpy(&value, bytes(address, sizeof value).data(), sizeof value);
    return value;
  }

 private:
  int pid_;
  std::unordered_map<Address, std::string> pages_;
};

}  // namespace whichrank::inspect
