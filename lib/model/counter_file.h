#pragma once

#include <cstddef>
#include <cstdint>

// The file that the NCCL profiler plugin maps and counts into, one for each process. A new layout needs a new kMagic,
// since a job may outlive an upgrade. The reader trusts nothing in it.
namespace whichrank::counter_file {

inline constexpr const char* kPluginName = "libnccl-profiler-whichrank.so";
inline constexpr const char* kFolderVariable = "WHICHRANK_COUNTERS";
inline constexpr const char* kKernelEventsVariable = "WHICHRANK_KERNEL_EVENTS";
inline constexpr const char* kMarkersVariable = "WHICHRANK_STREAM_MARKERS";  // 0 switches them off
inline constexpr const char* kTracerVariable = "WHICHRANK_TRACER";
// In a pod, where a rank that starts through ssh has none of the container's variables.
inline constexpr const char* kDefaultFolder = "/var/run/whichrank-nccl";

// A process takes the first of FOLDER/counters.N that it can lock, so restarts reuse the files.
inline constexpr const char* kStem = "counters.";
inline constexpr int kFiles = 512;
// In a read-only folder, the agent listens here. A process then locks sealed memory instead of a file, and connects to
// say so. See lib/host/ranks/counter_handover.h.
inline constexpr const char* kHandoverSocket = "counters.sock";
inline constexpr const char* kSealedMemoryLink = "/memfd:whichrank";  // in /proc/PID/fd

inline constexpr std::uint64_t kMagic = 0x3230'6b6e'6172'6877;
inline constexpr std::uint64_t kPointerMagic = 0x3130'6b6e'6172'6878;
inline constexpr unsigned kCommunicators = 128;  // open at once; further ones are not counted
inline constexpr unsigned kPeers = 8;
inline constexpr unsigned kLanes = 8;  // streams on which one communicator may have unreached launches
// The lengths of each communicator's rings.
inline constexpr unsigned kRingLaunches = 1024;
inline constexpr unsigned kRingCollectives = 256;
inline constexpr unsigned kRingTransfers = 256;
inline constexpr unsigned kTimedCalls = 256;

// Up to kReceive, in the order of NCCL's ncclFunc_t.
enum Call : std::uint8_t {
  kBroadcast,
  kReduce,
  kAllGather,
  kReduceScatter,
  kAllReduce,
  kOther,
  kSend,
  kReceive,
  kAllToAll
};

enum Mode : std::uint32_t { kCounting, kKernelEvents, kOtherProfiler, kUnsafeRelease };
enum Use : std::uint32_t { kUnused, kClaimed, kOpen, kClosed };

struct Header {
  std::uint64_t magic;  // written last
  std::uint64_t began_ns;
  std::uint64_t caller;           // the pthread_t that made the last call
  std::uint64_t mask_address;     // of NCCL's mask of events
  std::uint64_t synchronised_ns;  // the last all-reduce, all-gather or reduce-scatter
  std::int32_t pid;
  std::int32_t rank;  // by the environment, or -1
  std::uint32_t mode;
  std::uint32_t used;  // no later communicator has been written
  std::uint32_t uncounted;
  std::uint32_t created;  // communicators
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

// A launch is what one NCCL group queues on one communicator. Before it, the plugin queues a stream marker: the GPU
// writes the launch's number into the word of that stream's lane when it gets there.
struct Lane {
  std::uint64_t stream;   // 0 if it has none
  std::uint64_t last;     // the newest launch that was queued on it
  std::uint64_t dropped;  // the newest that has left the ring
};

struct alignas(64) Communicator {
  std::uint32_t use;
  std::int32_t rank;     // within it, or -1 before the first call of NCCL 2.26 and older
  std::int32_t size;     // 0 if NCCL does not say
  std::uint32_t serial;  // its place in the process's order of creation
  std::uint8_t in_graphs;
  std::uint8_t sees_every_call;
  std::uint8_t has_markers;
  std::uint8_t is_connecting;
  std::uint64_t id;
  std::uint64_t queued;  // collectives
  std::uint64_t started;
  std::uint64_t finished;
  std::uint64_t transfers;       // sends and receives
  std::uint64_t ring_transfers;  // those of them whose peer is in `peers`
  std::uint64_t next_sequence[kOther];
  char gpu[16];  // its PCI address
  Peer peers[kPeers];

  // Of the newest launch.
  std::uint64_t group;
  std::uint32_t sends;
  std::uint32_t receives;
  std::uint32_t is_ahead;  // the GPU had not reached the launch before it

  // These outlive the communicator, because the GPU may write a marker after an abort.
  std::uint64_t launches;          // the newest one's number
  std::uint64_t earlier_launches;  // of the communicators that had this place before
  Lane lanes[kLanes];
};

// The entries of the rings. Each is written whole.
struct Launch {
  static constexpr unsigned kCountBits = 28;

  std::uint32_t collectives_before : kCountBits;
  std::uint32_t lane : 3;
  std::uint32_t is_all_to_all : 1;
};
static_assert(kLanes == 1U << 3);

struct Collective {
  std::uint64_t call : 4;
  std::uint64_t is_in_bytes : 1;  // else NCCL gave no datatype, and `size` counts elements
  std::uint64_t size : 59;
};

struct Transfer {
  std::uint64_t launch;
  std::uint64_t peer : 3;  // its place in Communicator::peers
  std::uint64_t is_send : 1;
  std::uint64_t bytes : 60;
};
static_assert(kPeers == 1U << 3);

// Wall-clock nanoseconds, by the collective's number modulo kTimedCalls.
struct Times {
  static constexpr std::uint64_t kAhead = 1;  // a bit of `queued`: Communicator::is_ahead

  std::uint64_t queued[kTimedCalls];
  std::uint64_t started[kTimedCalls];
};

struct Rings {
  Launch launches[kRingLaunches];
  Collective collectives[kRingCollectives];
  Transfer transfers[kRingTransfers];
  Times times;
};

struct File {
  Header header;
  Communicator communicators[kCommunicators];
  Rings rings[kCommunicators];
};

// The low bits of the last launch that the GPU has reached on each lane.
struct Markers {
  std::uint32_t reached[kLanes];

  bool operator==(const Markers&) const = default;
};

// Each communicator's Markers follow the File, in a block that CUDA pins. It is whole pages of any size in use.
inline constexpr std::size_t kMarkerBlockBytes = 64 << 10;
inline constexpr std::size_t kMarkerOffset =
    (sizeof(File) + kMarkerBlockBytes - 1) / kMarkerBlockBytes * kMarkerBlockBytes;
inline constexpr std::size_t kFileBytes = kMarkerOffset + kMarkerBlockBytes;
static_assert(kCommunicators * sizeof(Markers) <= kMarkerBlockBytes && kFileBytes <= 2 << 20);

}  // namespace whichrank::counter_file
