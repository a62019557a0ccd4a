#pragma once

#include "lib/base/clock.h"
#include "lib/evidence/digester.h"
#include "lib/host/node/traffic.h"
#include "lib/model/progress.h"
#include "lib/stall/progress_timeout.h"
#include "lib/stall/stalls.h"
#include "sidecar/stall/sampler.h"

namespace whichrank::sidecar {

// What the pod's output has shown so far.
struct Output {
  diagnosis::Advances advances;
  bool is_backlog = false;  // what was just read may have been printed long ago
  bool is_visible = true;
  bool failed = false;
};

// Watches a running job for a stall. Alone, it goes by this pod's progress; `guided`, by the operator's word for the
// whole job's.
class PodStallDetector {
 public:
  PodStallDetector(const Options& options, bool guided, Dumps& dumps, http::Metrics& metrics);

  void step(const Output& output, const std::optional<SamplingDirective>& directive, SteadyTime now);

  // When the pod's ranks last called NCCL, by the plugin's counters.
  void see_calls(std::optional<SteadyTime> at) { called_at_ = at; }

  // The job's processes have ended, so a stall that had not become an alarm was a last pause.
  void end() { ended_ = true; }

  void set_place(std::optional<int> place) { sampler_.set_place(place); }

  // Takes the verdict on a digest that holds the confirmed samples.
  void conclude(const Verdict& verdict, SteadyTime now);

  void add_confirmed(Digest& digest) const { sampler_.add_confirmed(digest); }
  ProgressReport progress() const;
  const stall::Stalls& stalls() const { return stalls_; }
  bool is_stalled() const { return stalls_.is_stalled() || directive_.stalled; }
  bool is_alarm() const { return guided_ ? directive_.alarm : stalls_.is_alarm(alarm_seconds_); }
  std::optional<SteadyTime> last_call() const { return called_at_; }
  bool has_rdma() const { return traffic_.has_rdma(); }
  std::optional<SteadyTime> last_move() const { return std::max({job_printed_at_, sampler_.changed_at(), called_at_}); }

  // Seconds until the next step that must not be late.
  Seconds slack(SteadyTime now) const;
  SteadyTime traffic_seen_at() const { return timeout_.last_traffic().value_or(SteadyTime()); }
  bool is_waiting() const { return sampler_.is_waiting(); }

  // The first grows whenever the pulse or the samples change, and the second when others should hear of it at once.
  std::uint64_t revision() const { return sampler_.revision() + news_; }
  std::uint64_t news() const { return news_; }

 private:
  void see_output(const Output& output, SteadyTime now);
  bool may_ask_alone(SteadyTime now) const;
  SteadyTime silent_since(SteadyTime now) const;
  void see_traffic(SteadyTime now);
  void follow(const SamplingDirective& directive, bool failed, SteadyTime now);
  void job_printed(SteadyTime at, bool failed, SteadyTime now);
  std::optional<Seconds> held_for() const;
  void notice_news();

  const bool guided_;
  const bool can_ask_;
  const bool asks_for_dumps_;
  const bool samples_before_alarm_;
  const Seconds alarm_seconds_;
  Dumps& dumps_;
  Sampler sampler_;
  host::Traffic traffic_;
  stall::ProgressTimeout timeout_;
  stall::Stalls stalls_;
  SamplingDirective directive_;
  ProgressReport progress_;
  std::optional<SteadyTime> job_printed_at_;
  std::optional<SteadyTime> called_at_;
  std::uint64_t advances_ = 0;
  SteadyTime traffic_read_at_{};
  std::optional<SteadyTime> checked_in_at_;
  bool traffic_flowed_ = false;
  bool ended_ = false;
  std::array<bool, 4> told_{};
  std::uint64_t news_ = 0;
};

}  // namespace whichrank::sidecar
