#pragma once

#include <cstdint>
#include <limits>
#include <map>
#include <string>
#include <vector>

namespace whichrank {

inline constexpr std::int64_t kUnlimited = std::numeric_limits<std::int64_t>::max();

// The job's environment variables that concern GPUs and their networks.
using Settings = std::map<std::string, std::string>;

// The settings by which the webhook, or a user, tells the preflight what only the pod's spec shows.
inline constexpr const char* kGpusSetting = "WHICHRANK_REQUESTED_GPUS";
inline constexpr const char* kRdmaSetting = "WHICHRANK_REQUESTED_RDMA";     // 1 if it asks for an RDMA resource
inline constexpr const char* kSpansNodesSetting = "WHICHRANK_SPANS_NODES";  // 1 or 0; unset if that is not known

struct NetworkInterface {
  std::string name;
  int mtu = -1;
  bool usable = true;  // false if it is known to be down or to have no address
};

// A library of the NVIDIA driver, whose file name ends in its version.
struct DriverLibrary {
  std::string path;
  std::string version;
};

// What this process was given of its node. An empty string or a negative number means "could not be read".
struct PodFacts {
  bool captured = false;       // read from a copy of a host, where no device can be used
  bool is_whole_node = false;  // the agent's stand-in for any job
  Settings settings;
  std::string hostname;
  std::vector<std::string> gpus;  // PCI addresses
  int gpu_device_files = 0;       // in /dev, even if sysfs does not say whose they are
  bool imex_channel = false;
  std::vector<std::string> rdma_devices;  // those that it can open
  std::vector<NetworkInterface> interfaces;
  DriverLibrary libcuda;
  DriverLibrary libnvml;
  std::int64_t memlock_bytes = -1;  // the hard limit, up to which a start script may raise it
  std::int64_t shm_bytes = -1;      // free in /dev/shm
  bool shm_writable = true;
};

}  // namespace whichrank
