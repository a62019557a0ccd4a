#pragma once

#include <deque>
#include <map>
#include <set>
#include <span>
#include <unordered_map>
#include <vector>

#include "lib/diagnosis/timeline/breakdown.h"
#include "lib/diagnosis/timeline/earlier_runs.h"
#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/rules/catalogue.h"
#include "lib/rules/field_names.h"
#include "lib/rules/rule.h"

namespace whichrank::diagnosis {

inline constexpr int kSignalExitBase = 128;  // signal N ends a container with 128 + N

struct Pod {
  std::string name;
  const Digest* digest = nullptr;
  const PodState* state = nullptr;
  std::optional<int> index;
  std::vector<int> ranks;        // sorted
  bool laid_out = false;         // `ranks` are all of its ranks
  bool is_member = false;        // of the job, as opposed to some other file among the evidence
  bool is_whole_file = false;    // its output has ended
  bool finished = false;         // it printed that its work was done
  std::string_view label;        // "host" or "task" if it is only that, in a file that several wrote to
  bool outlived_a_wait = false;  // so its digest's list of waiting ranks is out of date

  bool has_steps() const { return digest != nullptr && (digest->last_step || digest->last_progress_at); }

  // Its log was not given, or its watcher could not see it.
  bool is_unread() const {
    return digest == nullptr || (digest->excerpt && digest->lines == 0 && digest->observations.empty());
  }

  // An empty log is output too, but the digest of a dump or of an unreadable file is not.
  bool has_output() const {
    if (digest == nullptr) return false;
    const bool is_empty =
        digest->traces.empty() && digest->ras.empty() && digest->findings.empty() && digest->notes.empty();
    return digest->lines > 0 || digest->is_pod || state != nullptr || is_empty;
  }
};

// Whether the process that printed an error went on from it, or died of it.
enum class Fate { survived, fatal, unknown };

// An observation, or what the cluster or the kernel said of a pod.
struct Event {
  enum class Relevance {
    active,
    passed,     // the job went on from it
    aftermath,  // it came of an earlier failure
    later_attempt,
  };

  enum class Source { log, kernel, pod_status };

  const Observation* seen = nullptr;
  const Rule* rule = nullptr;
  const Pod* pod = nullptr;
  std::optional<int> rank;
  int weight = 0;  // its rule's, unless its place in time says more
  Relevance relevance = Relevance::active;
  Source source = Source::log;
  bool promoted = false;  // a warning that is the best account of a failure
  int steps_after = 0;    // its observation's, unless those were the steps of restarted workers
  Fate fate = Fate::unknown;
  std::string_view demoted_by;  // the name of the ordering pass that lowered its relevance

  bool is_active_failure() const { return relevance == Relevance::active && (rule->fails() || promoted); }
  bool is_exit() const { return rule->fact == Fact::worker_exit || source == Source::pod_status; }
  bool is_timeout() const { return rule->waited && rule->reason == reasons::kCollectiveTimeout; }
  bool shows_waiting() const {
    return rule->waited && (relevance == Relevance::active || relevance == Relevance::aftermath);
  }
  const std::string& field(const std::string& name) const;
  std::optional<std::int64_t> number(const std::string& name) const;
};

// The digests and pod states of one job, joined. It points into both.
class Job {
 public:
  Job(const Catalogue& catalogue, std::span<const Digest* const> digests, std::span<const PodState> states,
      std::optional<Breakdown> of_watched_job = std::nullopt);
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  const Catalogue& catalogue;
  const EarlierRuns earlier_runs;
  const std::optional<Breakdown> breakdown;  // only of a job that is watched as it runs
  std::vector<Pod> pods;                     // by name
  std::vector<Event> events;                 // each pod's together, in its own order
  std::map<int, const FlightRecord*> traces;
  std::set<int> unresponsive;
  bool sampled = false;  // some traces were confirmed by a second sample
  std::unordered_map<std::string_view, const ProcessGroup*> groups;
  int world_size = 0;  // at least
  int members = 0;
  std::optional<WallTime> last_progress_at;
  bool restarted = false;  // by its launcher, and then it trained on

  const Pod* pod_of(int rank) const;

  // By address or hostname; null unless exactly one pod has it.
  const Pod* pod_at(std::string_view address) const;

 private:
  void gather_pods(std::span<const Digest* const> digests, std::span<const PodState> states);
  void gather_ranks();
  void read_context(Pod& pod);
  void number_workers();
  void add_events(const Pod& pod);
  void add_event(const Pod& pod, const Observation& seen, Event::Source source);
  const Rule* stand_in_for(const Observation& seen);

  std::unordered_map<int, const Pod*> pod_by_rank_;
  std::deque<Observation> own_observations_;
  std::map<std::pair<std::string, int>, Rule> unknown_rules_;
};

// Gives pods their place in the job and, where one even layout fits all that was seen, their ranks.
void lay_out(std::vector<Pod>& pods, int world_size);

}  // namespace whichrank::diagnosis
