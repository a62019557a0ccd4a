#pragma once

#include "lib/diagnosis/judge.h"
#include "lib/judge/status.h"
#include "lib/stall/stalls.h"

namespace whichrank::judge {

struct JudgePolicy {
  Seconds alarm_seconds{stall::kDefaultAlarmSeconds};  // unless a pod asks for another
  bool samples_before_alarm = false;                   // asks a silent job at once, which can crash one that is healthy
  // False for a sidecar on its own. It takes any error for a failure at once, and withdraws that if the job goes on.
  bool sees_exit_codes = true;
  Seconds memory_span = std::chrono::days(7);  // older failures are forgotten, as their Diagnoses have been
  diagnosis::PrintCommands print_commands;
};

// Says whether one attempt of a job moves, stands still or has failed, and on whom. The operator, a sidecar on its
// own, `run` and `diagnose` each hold one. It does no I/O and reads no clock, so equal calls give equal statuses.
class JobJudge {
 public:
  JobJudge(const diagnosis::Catalogue& catalogue, JudgePolicy policy, JobMemory memory, const Now& now);
  JobJudge(JobJudge&&) noexcept;
  JobJudge& operator=(JobJudge&&) noexcept;
  ~JobJudge();

  // Call it at least once a second. It costs little when the evidence is as it was.
  const JobStatus& update(const JobEvidence& evidence, const Now& now);
  const JobStatus& status() const;

 private:
  class Judge;
  std::unique_ptr<Judge> judge_;
};

}  // namespace whichrank::judge
