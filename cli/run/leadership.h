#pragma once

#include <deque>

#include "lib/judge/status.h"

namespace whichrank::cli {

// A leader whose state has not changed for so long has lost its node.
inline constexpr Seconds kLeaderSilence = 3s;

// What a leader tells the other members.
struct LeaderState {
  judge::JobMemory memory;    // its verdict is read only by the next leader
  bool has_trouble = false;   // members keep their digests up to date
  bool is_concluded = false;  // a command has failed, and the verdict is out
  bool has_left = false;
};

// Chooses the one member that judges a job. Term N belongs to whoever makes the folder `leader.N`, which is atomic on
// NFS too. A follower reads only that leader's state, so its work does not grow with the job.
class Leadership {
 public:
  // Notes what an earlier run has left in `folder`, which must exist.
  Leadership(std::string folder, std::string own_name);

  // Call it several times a second. With `may_lead`, it takes the place of a leader that has left or is silent.
  void follow(bool may_lead, const Now& now);
  // For the leader.
  void publish(const LeaderState& state, const Now& now);

  bool leads() const { return leads_; }
  std::int64_t term() const { return term_; }
  // Equal for all members of one job; empty until a leader has been seen.
  const std::string& run() const { return run_; }
  // The leader's, or for one that has just taken over, the last leader's.
  const LeaderState& state() const { return state_; }

  // The leader that we took over from, unless we are this run's first.
  struct Predecessor {
    std::string name;
    SteadyTime heard_at;
  };
  const std::optional<Predecessor>& predecessor() const { return predecessor_; }

  // What to add to our wall clock to get the job's, which is that of its first leader. Zero if they nearly agree.
  Seconds clock_offset() const { return clock_offset_; }

 private:
  std::string path_of(std::int64_t term, const char* file = "") const;
  bool find_later_terms();
  void read_state(const Now& now);
  void learn_clock(Seconds sample);
  void take_over(const Now& now);

  std::string folder_;
  std::string own_name_;
  std::int64_t term_ = 0;
  bool leads_ = false;
  std::string run_;
  LeaderState state_;
  std::string state_text_;  // as last read
  bool is_vacant_ = true;
  std::optional<Predecessor> predecessor_;
  std::optional<SteadyTime> looked_at_;
  Seconds silent_for_{};
  std::int64_t sequence_ = 0;
  std::shared_ptr<const Verdict> written_verdict_;
  std::deque<Seconds> clock_samples_;
  Seconds clock_offset_{};
};

}  // namespace whichrank::cli
