#pragma once

#include "cli/run/job_output.h"
#include "cli/run/leadership.h"
#include "cli/run/run_folder.h"
#include "cli/run/side_file.h"
#include "cli/run/status_lines.h"
#include "lib/recording/events.h"
#include "lib/recording/recorder.h"

namespace whichrank::cli {

// After a command has failed, for what the other members saw.
inline constexpr Seconds kWaitForPeers = 2s;

// All that only the member that judges a job has. It gives the members' evidence to a JobJudge, and passes each status
// on: to standard error, the recording, the events and the map of `top`.
class Leader {
 public:
  struct Setup {
    const diagnosis::Catalogue& catalogue;
    Seconds alarm_seconds;
    std::string run;
    std::optional<LeaderState> inherited;  // empty for the run's first leader
    JobOutput& output;
    SideFile* record;  // null if none is kept
    std::string record_path;
    SideFile* events;
  };

  Leader(const Setup& setup, const Now& now);

  HeardMembers& members() { return members_; }

  // `is_final` for the last call, since our own command has ended.
  void judge(bool can_compare_times, bool is_final, const Now& now);

  // Ranks that were asked to end leave their places one by one, so no pause is printed meanwhile.
  void set_shutting_down(bool is_shutting_down) { is_shutting_down_ = is_shutting_down; }

  // Whether a member that has not ended may still show why our command ended at `ended_at`.
  bool awaits_peers(SteadyTime ended_at, SteadyTime now) const;
  bool have_all_ended() const;

  LeaderState state() const;
  TimedMap map(const Now& now) const;

 private:
  bool is_alone() const { return members_.size() == 1; }
  judge::JobEvidence collect_evidence(bool can_compare_times, const Now& now);
  void tell(const judge::JobStatus& status, bool is_final, const Now& now);
  void tell_conclusion(const judge::JobStatus& status, int exit_code);
  void tell_once(const std::string& note);

  JobOutput& output_;
  SideFile* record_;
  SideFile* events_;
  const SteadyTime began_at_;
  HeardMembers members_;
  judge::JobJudge judge_;
  recording::Recorder recorder_;
  recording::EventLines event_lines_;
  StatusLines lines_;
  std::optional<SteadyTime> failure_heard_at_;
  bool has_seen_ranks_ = false;
  bool is_shutting_down_ = false;
  std::set<std::string> notes_;
};

}  // namespace whichrank::cli
