#pragma once

#include <cstdint>

// The file that the NCCL profiler plugin maps and counts into, one for each process. The plugin and its reader come
// from one image, so the layout may change freely. The reader trusts nothing in it.
namespace whichrank::counter_file {

inline constexpr const char* kPluginName = "libnccl-profiler-whichrank.so";
inline constexpr const char* kFolderVariable = "WHICHRANK_COUNTERS";
inline constexpr const char* kKernelEventsVariable = "WHICHRANK_KERNEL_EVENTS";
inline constexpr const char* kTracerVariable = "WHICHRANK_TRACER";
// In a pod, where a rank that starts through ssh has none of the container's variables.
inline constexpr const char* kDefaultFolder = "/var/run/whichrank-nccl";

// A process takes the first of FOLDER/counters.N that it can lock, so restarts reuse the files.
inline constexpr const char* kStem = "counters.";
inline constexpr int kFiles = 512;

inline constexpr std::uint64_t kMagic = 0x3130'6b6e'6172'6877;
inline constexpr std::uint64_t kPointerMagic = kMagic + 1;
inline constexpr unsigned kCommunicators = 128;  // open at once; further ones are not counted
inline constexpr unsigned kRecentCalls = 64;
inline constexpr unsigned kTimedCalls = 256;
inline constexpr unsigned kPeers = 8;

// In the order of NCCL's ncclFunc_t.
enum Call : std::uint8_t { kBroadcast, kReduce, kAllGather, kReduceScatter, kAllReduce, kOther, kSend, kReceive };
inline constexpr unsigned kCallBits = 3;

enum Mode : std::uint32_t { kCounting, kKernelEvents, kOtherProfiler, kUnsafeRelease };
enum Use : std::uint32_t { kUnused, kClaimed, kOpen, kClosed };

struct Header {
  std::uint64_t magic;  // written last
  std::uint64_t began_ns;
  std::uint64_t caller;  // the pthread_t that made the last call
  std::int32_t pid;
  std::int32_t rank;  // by the environment, or -1
  std::uint32_t mode;
  std::uint32_t used;  // no later communicator has been written
  std::uint32_t uncounted;
};

// Under `whichrank run` the locked file holds only this, and the File is sealed memory that the process has open.
// Nobody can shorten that, which would be a SIGBUS for the rank, and it takes none of the job's /dev/shm.
struct Pointer {
  std::uint64_t magic;
  std::int32_t pid;
  std::int32_t descriptor;

  bool operator==(const Pointer&) const = default;
};

struct Peer {
  std::uint64_t rank_plus_one;
  std::uint64_t sent;
  std::uint64_t received;
};

struct alignas(64) Communicator {
  std::uint32_t use;
  std::int32_t rank;  // within it, or -1 before the first call of NCCL 2.26 and older
  std::int32_t size;  // 0 if NCCL does not say
  std::uint32_t in_graphs;
  std::uint64_t id;
  std::uint64_t queued;  // collectives
  std::uint64_t started;
  std::uint64_t finished;
  std::uint64_t transfers;  // sends and receives
  std::uint64_t next_sequence[kOther];
  char gpu[16];  // its PCI address
  Peer peers[kPeers];
  std::uint32_t recent[kRecentCalls];  // a Call, and above it the low bits of its count of elements
};

// Wall-clock nanoseconds, by the collective's number modulo kTimedCalls.
struct Times {
  std::uint64_t queued[kTimedCalls];
  std::uint64_t started[kTimedCalls];
};

struct File {
  Header header;
  Communicator communicators[kCommunicators];
  Times times[kCommunicators];
};

}  // namespace whichrank::counter_file
