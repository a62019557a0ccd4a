#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/json.h"
#include "lib/base/result.h"
#include "lib/model/finding.h"
#include "lib/model/rank_set.h"

namespace whichrank {

inline constexpr std::size_t kDigestLimit = 16 << 10;

// One rule's message from one process, however often it was printed.
struct Observation {
  std::string rule;
  std::string reason;  // with `weight`, all that a reader who lacks the rule needs
  int weight = 0;      // how near to a root cause such a message is; 0 if it is no failure by itself
  std::string source;
  std::int64_t line = 0;
  std::string text;  // masked; empty when quoting is off
  std::int64_t count = 1;

  std::optional<int> rank;  // global
  std::optional<int> local_rank;
  std::optional<int> pid;
  std::string host;

  std::int64_t order = 0;        // its place among the pod's lines
  std::optional<WallTime> time;  // the collector's stamp
  std::optional<LogTime> clock;  // the program's own stamp
  int attempt = 0;               // how often the launcher had restarted the workers
  int steps_after = 0;           // progress since it was last printed, counted up to 5
  bool uncaught = false;         // part of a traceback that ended the process
  bool handled = false;          // an exception that was caught

  std::map<std::string, std::string> fields;  // what the rule captured
  std::optional<WallTime> repeated_at;        // when it was last printed, or read, if `time` does not say
  std::optional<WallTime> progress_before;    // the pod's last progress when it was printed

  // Of an error: the lines of any kind that followed it, up to a launcher's next report of an exit.
  bool is_last_output = false;           // none did
  std::optional<WallTime> output_until;  // several did, seconds later, and this is the last one's time

  std::optional<WallTime> last_time() const { return repeated_at ? repeated_at : time; }
  bool is_followed_by_steps() const { return steps_after > 1 && !uncaught; }
};

// One entry of a flight recorder.
struct Operation {
  std::int64_t sequence = 0;
  std::string name;         // "all_reduce", "recv"
  std::string shape;        // "4096 Float"; empty where members may differ, as in all-to-all
  std::optional<int> peer;  // of a send or receive: a global rank, or -1 if it cannot be translated
};

// How far one rank got in one process group.
struct GroupProgress {
  std::string group;
  std::int64_t enqueued = 0;  // collectives only
  std::int64_t completed = 0;
  bool exact = false;                // from entries: the recorder's counters also count sends and receives
  std::optional<Operation> pending;  // the oldest that has not completed
  std::vector<Operation> recent;     // the last completed collectives
};

// What the cross-rank verdict needs of one flight-recorder dump.
struct FlightRecord {
  int rank = 0;
  std::string source;
  std::vector<GroupProgress> groups;  // those with pending work first, oldest first
  std::string code;                   // user code of the oldest pending operation, else of the last one
  std::optional<WallTime> began;      // time of the process's first operation, if the ring still holds it
  std::optional<WallTime> newest;
};

struct ProcessGroup {
  std::string description;
  RankSet members;
};

// A process that NCCL's RAS report singles out.
struct RasSuspect {
  enum class State { behind, unresponsive, dead };
  State state = State::behind;
  std::optional<int> rank;  // global
  int pid = 0;
  std::string address;
  std::string operation;  // the one that it has not launched
};

struct RasSample {
  std::string source;
  int processes = 0;
  std::vector<RasSuspect> suspects;
};

struct Process {
  int pid = 0;
  std::optional<int> rank;
  bool stopped = false;  // its launcher signalled it, after another worker had failed
};

// The lines since a pod last printed a finite training loss, in which that is NaN or infinite.
struct NanRun {
  std::int64_t prints = 0;  // lines that repeat a step's number count once
  std::int64_t steps = 0;   // from the first to the last; 0 if the lines do not number them
  std::optional<std::int64_t> first_step;
  WallTime first_at;
  WallTime last_at;
  std::string source;  // these three are of the first line
  std::int64_t line = 0;
  std::string text;  // masked; empty when quoting is off
};

// What one pod's evidence says, without judgement of who is at fault.
struct Digest {
  std::string pod;
  std::optional<int> index;  // its place in the job, if its environment or its launcher's label says
  std::optional<int> world_size;
  std::string source;  // the last one that had lines
  std::uint64_t lines = 0;
  bool is_pod = false;   // a sidecar or a collector's label says so; a file alone could be anything
  bool excerpt = false;  // its lines may be a part of its output, so silence proves nothing

  RankSet ranks;    // known to write to this pod's output
  RankSet waiting;  // those that reported a timeout or a lost peer
  std::vector<Process> processes;
  std::vector<std::string> hosts;
  std::vector<std::string> addresses;
  std::string repeated_host;  // a hostname that was seen with two addresses on one interface

  std::vector<Observation> observations;
  std::map<std::string, ProcessGroup> groups;
  std::vector<FlightRecord> traces;
  bool traces_confirmed = false;  // a second sample showed the same, so the job has not moved since
  RankSet unresponsive;           // ranks that were asked for a dump twice, and gave none
  std::vector<RasSample> ras;
  std::vector<Finding> findings;  // of a preflight report among the evidence

  std::optional<std::int64_t> last_step;
  std::optional<WallTime> last_progress_at;
  // These three are known only of a log that is followed as it grows.
  std::optional<Seconds> step_time;
  std::optional<NanRun> nan_run;
  std::optional<WallTime> finite_loss_at;  // the last
  std::vector<std::string> last_lines;
  std::string transport;                    // NCCL's choice: "IB", "Socket", "EFA" or "other"
  std::map<int, std::int64_t> rdma_errors;  // by ibv_wc_status
  std::vector<std::string> notes;           // what was cut or refused
};

// Adds what a dump, a RAS report or a preflight report holds.
void add_report(Digest& digest, const Digest& report);

Json to_json(const Digest& digest);

// For untrusted input: every list is bounded and every string printable.
Result<Digest> digest_from_json(const Json& json);

// JSON text that sheds the least useful parts until it fits. Limits under 512 bytes may be exceeded.
std::string encode_digest(const Digest& digest, std::size_t limit = kDigestLimit);

// Drops all free text that came from the log. Names, numbers and addresses stay.
void remove_quotes(Digest& digest);

}  // namespace whichrank
