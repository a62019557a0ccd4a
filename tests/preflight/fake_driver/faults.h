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
//   FAKE_CIRCUIT the one that unit-wrong gets wrong
//   FAKE_ARRIVAL another process starts to make its context at that launch of a memory kernel
//   FAKE_DELAYS  if set, calls take as long as they did on one H200
//   FAKE_DRIVER  its version, which decides the calls that NVML has: 535, 570 or 580
//   FAKE_FABRIC_MASK, FAKE_FABRIC_SUMMARY, FAKE_RECOVERY   what NVML says of GPU 1, by its own numbers

namespace fake {

inline int number(const char* variable, int otherwise = 0) {
  const char* text = std::getenv(variable);
  return text != nullptr ? static_cast<int>(std::strtol(text, nullptr, 0)) : otherwise;
}

inline int gpu_count() { return number("FAKE_GPUS", 8); }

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
