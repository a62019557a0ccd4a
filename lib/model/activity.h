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

// Where one rank's process is.
struct Stack {
  enum class State {
    unknown,  // it may work, or wait for its GPU
    busy,     // with something of its own: Python code, a file, a loader, a sleep
    waiting,  // for other ranks, in `call`
    idle,     // for a request
    frozen,
  };

  State state = State::unknown;
  std::string key;                  // equal for equal stacks
  std::string place;                // the user's own line: "__getitem__ (data.py:41)"
  std::vector<std::string> frames;  // the innermost few and the user's, innermost first
  std::string call;                 // "barrier"
  std::string doing;                // by the kernel: "reading a file"
  bool in_loader = false;
  bool in_loader_worker = false;  // the frames are that worker's
  bool holds_gil = false;
  bool is_uninterruptible = false;  // a thread of it is in the kernel's state D

  Seconds age{};  // at Activity::at, since it was last known to be so
  Seconds unchanged_for{};
  bool is_settled = false;  // it has been here too long to be passing through
};

struct PeerCount {
  int rank = 0;  // within the communicator
  std::int64_t sent = 0;
  std::int64_t received = 0;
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
  bool in_graphs = false;  // so ranks may count differently
  bool has_more_peers = false;
  std::int64_t queued = 0;
  std::int64_t started = 0;
  std::int64_t finished = 0;
  // Two characters for each of the last collectives, oldest first: its kind, and a hash of its size.
  std::string recent;
  std::vector<PeerCount> peers;
  std::optional<Arrivals> arrivals;
};

struct RankActivity {
  int pid = 0;
  std::optional<int> rank;  // by its environment, which is not always right
  std::string gpu;
  bool has_exited = false;
  bool kernel_events = false;
  std::vector<CommunicatorCount> communicators;
  std::optional<Stack> stack;
  std::int64_t runs = 0;  // grows whenever its main thread runs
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
};

struct StackQuery {
  // Processes that are known to be ranks, by their own namespace's pid, with the thread that last called NCCL.
  std::map<int, std::uint64_t> ranks;
  bool with_stacks = true;  // false gives only the known ranks' `runs`, which costs next to nothing
};

// For Stack::place and Stack::frames, where quoting is off.
void remove_quotes(Activity& activity);

// Sheds frames and then communicators until it fits `limit` bytes.
Json to_json(const Activity& activity, std::size_t limit = kActivityLimit);
// For untrusted input.
std::optional<Activity> activity_from_json(const Json& json);

}  // namespace whichrank
