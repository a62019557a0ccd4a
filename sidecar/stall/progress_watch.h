#pragma once

#include "lib/base/clock.h"
#include "lib/evidence/digester.h"
#include "lib/model/progress.h"
#include "lib/stall/pace.h"
#include "sidecar/stall/sampler.h"

namespace whichrank::sidecar {

// Times the progress that the pod prints, and takes samples when a directive says so. It judges nothing.
class ProgressWatch {
 public:
  // What is known of the pod now.
  struct Facts {
    diagnosis::Advances advances;
    bool is_backlog = false;  // what was just read may have been printed long ago
    bool sees_output = true;
    bool is_failing = false;
    std::optional<SteadyTime> called_at;  // when its ranks last called NCCL, by the plugin's counters
  };

  // `pipes` is empty if no dump is to be asked for.
  ProgressWatch(const std::string& pipes, Dumps& dumps, http::Metrics& metrics)
      : can_sample_(!pipes.empty()), dumps_(dumps), sampler_(pipes, dumps, metrics) {}

  void follow(const SamplingDirective& directive, bool is_failing, SteadyTime now);
  void step(const Facts& facts, SteadyTime now);

  const Sampler& sampler() const { return sampler_; }
  ProgressReport pod_progress() const;
  // The same, with the progress that the job's other pods printed.
  ProgressReport job_progress() const;

  // Until the next step that must not be late. Empty if there is none.
  std::optional<Seconds> max_sleep(SteadyTime now) const;

  // Grows when others should hear of the progress at once.
  std::uint64_t urgent_changes() const { return urgent_changes_; }

 private:
  struct Urgent {
    bool is_quiet = false;
    bool is_held = false;
    bool has_confirmed_dumps = false;
    bool lacks_source = false;
    bool operator==(const Urgent&) const = default;
  };

  void see_output(const Facts& facts, SteadyTime now);
  void see_job_print(SteadyTime printed_at, bool is_failing, SteadyTime now);
  SteadyTime silent_since(SteadyTime now) const;
  std::optional<Seconds> held_for() const;

  const bool can_sample_;
  Dumps& dumps_;
  Sampler sampler_;
  stall::Pace pace_{stall::Pace::kPrintedSteps};
  SamplingDirective directive_;
  ProgressReport progress_;
  std::uint64_t advances_ = 0;

  std::optional<SteadyTime> job_printed_at_;
  std::int64_t job_prints_ = 0;
  std::optional<SteadyTime> sampling_since_;

  Urgent last_reported_;
  std::uint64_t urgent_changes_ = 0;
};

}  // namespace whichrank::sidecar
