#pragma once

#include <map>

#include "lib/judge/status.h"

namespace whichrank::cli {

// Decides what `whichrank run` prints as a job's status changes.
class StatusLines {
 public:
  // An earlier leader has printed the verdict in `memory`, and if `is_concluded` it did so after a command's exit.
  StatusLines(const judge::JobMemory& memory, bool is_concluded);

  // While the job's commands run.
  std::vector<std::string> update(const judge::JobStatus& status, const Now& now);

  // Once a command has failed: whether the whole verdict is still to be printed. True again only for another culprit.
  bool conclude(const judge::JobStatus& status);
  bool is_concluded() const { return is_concluded_; }

 private:
  bool is_news(const Verdict& verdict, Seconds waited) const;
  void tell_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines);
  void tell_end_of_verdict(const judge::JobStatus& status, const Now& now, std::vector<std::string>& lines);

  std::string told_;  // who and where, of the verdict that stands
  VerdictKind told_kind_ = VerdictKind::pause;
  WallTime began_;
  bool is_concluded_;
  std::vector<Culprit> concluded_culprits_;
  bool is_inherited_ = false;                        // an earlier leader told it, and did not store its culprit's place
  std::map<std::string, std::string> told_in_wait_;  // each with its place
  std::map<std::string, Seconds> longest_pauses_;  // by place, of those that were told and that the job came back from
  std::optional<std::vector<Culprit>> stragglers_;
};

}  // namespace whichrank::cli
