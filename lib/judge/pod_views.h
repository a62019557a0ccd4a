#pragma once

#include <unordered_map>

#include "lib/judge/failures.h"
#include "lib/judge/status.h"

namespace whichrank::judge {

// One pod in its job's present epoch.
struct PodView {
  PodEvidence evidence;  // its digest holds nothing from before the epoch
  const PodState* state = nullptr;
  std::optional<LoggedFailure> logged;
  std::optional<WallTime> called_at;  // its ranks' last NCCL call, by the clock that stamps its log
  bool is_silent = false;             // its report is overdue, and nothing says that it has ended

  // What has changed since the last update.
  bool has_new_digest = false;
  bool has_new_outcome = false;
  bool has_new_activity = false;  // or it has fallen silent, or ended
  bool has_new_progress = false;
  std::optional<ProgressReport> earlier_progress;  // empty at its first report
  bool was_just_deleted = false;
  bool was_just_restarted = false;

  const jobs::Pod& pod() const { return *evidence.pod; }
  const Digest* digest() const { return evidence.report ? evidence.report->digest.get() : nullptr; }
  bool is_running() const { return evidence.is_running(); }
  bool is_told_to_stop() const { return pod().deleting || pod().past_deadline; }
  bool is_node_lost() const { return is_running() && evidence.node && evidence.node->is_lost; }
};

using PodSpan = std::span<const PodView* const>;

// Scopes each pod's evidence to the epoch, and finds what is new in it.
class PodViews {
 public:
  explicit PodViews(const diagnosis::Catalogue& catalogue) : catalogue_(catalogue) {}

  // By UID, without the pods that the job has left behind. Valid until the next call.
  PodSpan update(const JobEvidence& evidence, const JobMemory& memory, SteadyTime now);

 private:
  struct Entry {
    PodView view;
    std::shared_ptr<const Digest> whole_digest;  // as it was given
    std::optional<WallTime> epoch;               // to which the view's was cut
    std::uint64_t update = 0;
  };

  void see_pod(Entry& entry, const PodEvidence& given, std::optional<WallTime> epoch) const;
  void see_report(Entry& entry, const PodEvidence& given) const;
  void scope_digest(Entry& entry, std::optional<WallTime> epoch, std::int64_t epoch_id) const;

  const diagnosis::Catalogue& catalogue_;
  std::unordered_map<std::string, Entry> entries_;  // by UID
  std::vector<const PodView*> present_;
  std::uint64_t updates_ = 0;
};

// The job's last progress by its logs.
std::optional<WallTime> last_logged_progress(PodSpan pods);
// The same, or its last NCCL call if that is later.
std::optional<WallTime> last_known_progress(PodSpan pods);
// Whether ranks are counted, and those of every such pod have called NCCL after `time`, if only to start up.
bool have_all_called_after(PodSpan pods, WallTime time);

}  // namespace whichrank::judge
