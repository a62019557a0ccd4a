#pragma once

#include "lib/diagnosis/digester.h"
#include "lib/diagnosis/live/silence.h"
#include "lib/diagnosis/live/stalls.h"
#include "lib/host/traffic.h"
#include "lib/model/pulse.h"
#include "sidecar/sampler.h"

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
class Watch {
 public:
  Watch(const Options& options, bool guided, Dumps& dumps, kube::Metrics& metrics);

  void step(const Output& output, const std::optional<Guidance>& guidance, double now);

  // The job's processes have ended, so a stall that had not become an alarm was a last pause.
  void end() { ended_ = true; }

  // Takes the verdict on a digest that holds the confirmed samples.
  void conclude(const Verdict& verdict, double now);

  void add_confirmed(Digest& digest) const { sampler_.add_confirmed(digest); }
  Pulse pulse() const;
  const diagnosis::Stalls& stalls() const { return stalls_; }
  bool is_stalled() const { return stalls_.is_stalled() || guidance_.stalled; }
  bool is_alarm() const { return guided_ ? guidance_.alarm : stalls_.is_alarm(alarm_seconds_); }
  bool has_rdma() const { return traffic_.has_rdma(); }
  std::optional<double> last_move() const { return std::max(job_printed_at_, sampler_.changed_at()); }

  // Seconds until the next step that must not be late.
  double slack(double now) const;
  double traffic_seen_at() const { return silence_.last_traffic().value_or(0); }
  bool is_waiting() const { return sampler_.is_waiting(); }

  // The first grows whenever the pulse or the samples change, and the second when others should hear of it at once.
  std::uint64_t revision() const { return sampler_.revision() + news_; }
  std::uint64_t news() const { return news_; }

 private:
  void see_output(const Output& output, double now);
  void see_traffic(double now);
  void follow(const Guidance& guidance, bool failed, double now);
  void job_printed(double at, bool failed, double now);
  std::optional<double> held_for() const;
  void notice_news();

  const bool guided_;
  const bool can_ask_;
  const bool asks_for_dumps_;
  const double alarm_seconds_;
  Dumps& dumps_;
  Sampler sampler_;
  host::Traffic traffic_;
  diagnosis::Silence silence_;
  diagnosis::Stalls stalls_;
  Guidance guidance_;
  Pulse pulse_;
  std::optional<double> job_printed_at_;
  std::uint64_t advances_ = 0;
  double traffic_read_at_ = 0;
  std::optional<double> checked_in_at_;
  bool traffic_flowed_ = false;
  bool ended_ = false;
  std::array<bool, 4> told_{};
  std::uint64_t news_ = 0;
};

}  // namespace whichrank::sidecar
