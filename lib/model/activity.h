#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"

// What a pod's ranks are doing, by NCCL's counters and by their stacks. No log is involved.
namespace whichrank {

inline constexpr std::size_t kActivityLimit = 20 << 10;

// Where one rank is: the thread, task or child process at the end of its waits.
struct Stack {
  enum class State : std::uint8_t {
    unknown,  // it may work, or wait for its GPU or for a lock
    busy,     // with something of its own: Python code, a file, a loader, a sleep
    waiting,  // for other ranks, in `call`
    idle,     // in a loop that waits for events or requests
    frozen,
  };
  enum class Wait : std::uint8_t {
    unknown,
    none,     // it runs, or wakes often
    timer,    // it sleeps for a set time
    blocked,  // on a file, a socket, a lock or a child, and it did not wake while it was read
    gpu,
  };
  // What its functions' names say that it works on.
  enum class Work : std::uint8_t { unknown, checkpoint, compile, evaluation, generation };

  State state = State::unknown;
  Wait wait = Wait::unknown;
  Work work = Work::unknown;
  std::string key;                  // equal for equal stacks
  std::string place;                // the user's own line: "__getitem__ (data.py:41)"
  std::vector<std::string> frames;  // the innermost few and the user's, innermost first
  std::string call;                 // "barrier"
  std::string doing;                // by the kernel: "reading a file"
  // Clauses that quote the job's names: "inside pthread_mutex_lock", "in thread saver, while step (train.py:9) waits"
  std::string detail;
  bool in_loader = false;
  bool in_loader_worker = false;    // the frames are that worker's
  bool holds_gil = false;           // and so keeps the rank's other threads from running
  bool awaits_file_lock = false;    // which another rank may hold
  bool is_uninterruptible = false;  // a thread of it is in the kernel's state D
  bool is_inspected = false;        // its native frames were read, so `wait` says whether it waits for its GPU
  bool is_training = false;         // the rank has run a backward pass, so it is no server
  bool is_uncounted = false;        // someone has switched NCCL's events off, so its counters prove nothing

  bool is_settled = false;  // it has been here too long to be passing through
  Seconds age{};            // at Activity::at, since it was last known to be so
  Seconds unchanged_for{};
};

// One of a rank's threads, asyncio tasks or child processes, for `whichrank stacks`.
struct ThreadStack {
  std::string name;  // "main thread", "thread saver", "asyncio task", "child process, main thread"
  std::string doing;
  std::vector<std::string> frames;  // innermost first, native ones before Python's
};

struct PeerCount {
  int rank = 0;  // within the communicator
  // Of `sent` and `received`, those that the GPU is known not to have reached.
  int unreached_sends = 0;
  int unreached_receives = 0;
  std::int64_t sent = 0;  // queued
  std::int64_t received = 0;
  // Of the send and the receive in the last launch that the GPU has reached; 0 if that has none.
  std::int64_t sending_bytes = 0;
  std::int64_t receiving_bytes = 0;
};

// When a rank reached the collectives that begin its steps, in microseconds before Activity::at.
struct Arrivals {
  Seconds step{};
  std::vector<std::int64_t> calls;
  std::vector<std::int64_t> queued;
  std::vector<std::int64_t> started;  // empty without kernel events
};

// How far one rank got in one communicator.
struct CommunicatorCount {
  std::int64_t id = 0;
  int rank = 0;  // within it
  int size = 0;  // 0 before NCCL 2.27
  bool is_closed = false;
  bool in_graphs = false;        // or some calls were missed in another way, so ranks may count differently
  bool has_more_peers = false;   // than `peers` lists
  bool is_marked = false;        // stream markers say how far its GPU has got, so the `unreached` counts are known
  bool sees_every_call = false;  // NCCL reports each call of its API, which it does from 2.28
  bool is_connecting = false;    // a send or a receive was called, and NCCL has not launched it yet
  std::int16_t unlisted = 0;     // the newest collectives, which `recent` leaves out so as to hold the GPU's
  int unreached = 0;             // of the queued collectives
  std::int64_t queued = 0;       // collectives
  std::int64_t started = 0;      // by kernel events
  std::int64_t finished = 0;
  // Two characters for each of the last collectives, oldest first: '0' plus its counter_file::Call, and a hash of its
  // size.
  std::string recent;
  std::vector<std::int64_t> bytes;  // of the few collectives up to reached(), oldest first; 0 where it is not known
  std::vector<PeerCount> peers;
  std::optional<Arrivals> arrivals;

  // The collectives that the GPU has reached, or all that are queued if that is not known.
  std::int64_t reached() const { return queued - unreached; }
};

struct RankActivity {
  int pid = 0;
  std::optional<int> rank;  // by its environment, which is not always right
  bool has_exited = false;
  bool kernel_events = false;
  // Its GPU had reached every call until a moment ago, and has had no time for the new one.
  bool has_just_queued = false;
  std::string gpu;
  std::vector<CommunicatorCount> communicators;
  std::optional<Stack> stack;
  std::int64_t runs = 0;             // grows whenever its main thread runs
  Seconds still_for{};               // since its own counters moved; 0 unless that is long enough to compare them
  std::vector<ThreadStack> threads;  // only for StackQuery::with_threads
};

// One reading of all the processes that a pod's job has. The totals include children that have ended.
struct ProcessTotals {
  bool has_gpu_open = false;
  bool is_in_kernel = false;  // one is in state D, as on a slow mount
  bool is_parked = false;     // all are shells, or programs such as `sleep`
  Seconds cpu{};
  std::int64_t io_kib = 0;            // read and written
  Seconds newest_age{};               // since the last of them was started
  std::vector<std::string> programs;  // the first few names
};

// Whether a pod's processes use its GPUs, by their totals over time.
struct GpuUse {
  enum class State : std::uint8_t {
    unknown,
    in_use,   // a counted rank lives, or a process has a GPU open
    working,  // without a GPU
    idle,
  };

  State state = State::unknown;
  bool was_used = false;  // at any time since its watcher started
  Seconds age{};          // of the last reading, at Activity::at
  // The rest is of an idle pod, at that reading.
  bool is_parked = false;
  Seconds seen_for{};
  Seconds idle_for{};  // longer than that if its processes show that it began earlier
  std::vector<std::string> programs;
};

struct Activity {
  WallTime at;       // of the reading, on the pod's clock
  WallTime sent_at;  // on the same clock, for the reader to learn its offset
  std::vector<RankActivity> ranks;
  bool has_stepped = false;          // its counters have moved often enough to be past start-up
  std::optional<Seconds> still_for;  // since the counters last moved; empty without any
  bool is_overdue = false;           // that is unusually long for this job
  std::string unwatched;             // why counters or stacks are missing
  bool is_truncated = false;         // communicators or ranks were dropped to fit, so a wait may be missing

  std::optional<ProcessTotals> totals;  // in the answer to StackQuery::with_totals, if every process could be read
  std::optional<GpuUse> gpu_use;        // in a watcher's report
};

struct StackQuery {
  struct Rank {
    std::uint64_t caller = 0;        // the pthread_t that last called NCCL
    std::uint64_t mask_address = 0;  // of NCCL's mask of events, in the rank's memory
    bool is_skipped = false;         // it moves, so its stack is not wanted
    // The Stack::key with which it was last seen stuck. If it still has that key, its native frames and its asyncio
    // tasks are read too.
    std::optional<std::string> stuck_key;
    std::optional<Seconds> still_for;  // by its counters; it tells the threads that it started last from older ones
  };

  std::map<int, Rank> ranks;  // processes that are known to be ranks, by their own namespace's pid
  bool with_stacks = true;    // false gives only the known ranks' `runs`, which costs next to nothing
  bool with_threads = false;
  bool with_totals = false;
  std::optional<Seconds> still_for;  // at most, of the ranks that have none of their own
};

// For what names a file or a function, where quoting is off.
void remove_quotes(Activity& activity);

// Sheds frames and then communicators until it fits `limit` bytes.
Json to_json(const Activity& activity, std::size_t limit = kActivityLimit);
// For untrusted input.
std::optional<Activity> activity_from_json(const Json& json);

}  // namespace whichrank
