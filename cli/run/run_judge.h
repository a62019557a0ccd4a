#pragma once

#include <functional>
#include <set>

#include "cli/run/run_folder.h"
#include "lib/judge/job_activity.h"
#include "lib/rules/catalogue.h"

namespace whichrank::cli {

// Judges a job under `whichrank run` while it runs, and decides what is worth saying.
class RunJudge {
 public:
  struct Options {
    bool is_service = false;
    Seconds alarm_seconds{};
  };

  RunJudge(const diagnosis::Catalogue& catalogue, Options options) : catalogue_(catalogue), options_(options) {}

  // Returns the lines to print.
  std::vector<std::string> update(const Members& members, const Now& now);

  const RankMap& map() const { return activity_.map(); }

 private:
  void tell_stall(const judge::JobActivity::Stall& stall, SteadyTime now, std::vector<std::string>& lines);
  void tell_end_of_stall(SteadyTime now, std::vector<std::string>& lines);
  void tell_once(const std::string& note, std::vector<std::string>& lines);

  const diagnosis::Catalogue& catalogue_;
  Options options_;
  judge::JobActivity activity_;
  stall::Stalls stalls_;
  std::string told_;  // who and where, of the present stall
  bool alarmed_ = false;
  std::set<std::string> pauses_;  // who and where, of those that the job came back from
  std::optional<std::pair<Culprit, stall::Lateness::Side>> late_;
  std::optional<Culprit> often_awaited_;
  std::set<std::string> notes_;
};

// The verdict on a job of which some member's command has failed.
Verdict judge_failure(const diagnosis::Catalogue& catalogue, const Members& members);

}  // namespace whichrank::cli
