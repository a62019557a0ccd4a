#pragma once

#include <array>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <thread>

// A stand-in for NVIDIA's libraries, with eight GPUs whose kernels run on the CPU.
//   FAKE_GPUS    how many there are
//   FAKE_FAULTS  a comma list of NAME, NAME:GPU or NAME:GPU:PEER
//   FAKE_DELAYS  if set, calls take as long as they did on one H200

namespace fake {

inline int gpu_count() {
  const char* count = std::getenv("FAKE_GPUS");
  return count != nullptr ? static_cast<int>(std::strtol(count, nullptr, 10)) : 8;
}

inline bool has_fault(std::string name, int gpu = -1, int peer = -1) {
  const char* list = std::getenv("FAKE_FAULTS");
  const std::string faults = std::string(",") + (list != nullptr ? list : "") + ",";
  if (faults.find("," + name + ",") != std::string::npos) return true;
  name += ":" + std::to_string(gpu) + (peer >= 0 ? ":" + std::to_string(peer) : "");
  return faults.find("," + name + ",") != std::string::npos;
}

inline void delay(std::chrono::milliseconds time) {
  if (std::getenv("FAKE_DELAYS") != nullptr) std::this_thread::sleep_for(time);
}

// The first four are where the test machine has its PCIe endpoints.
inline void write_address(char* text, int size, int gpu, const char* domain) {
  constexpr std::array<int, 8> kBuses = {0x03, 0x04, 0x07, 0x08, 0xCA, 0xCB, 0xCC, 0xCD};
  std::snprintf(text, size, "%s:%02X:00.0", domain, kBuses.at(gpu));
}

}  // namespace fake
