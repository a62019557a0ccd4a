#include "lib/judge/routine_errors.h"

#include <algorithm>

#include "lib/jobs/routine_stop.h"
#include "lib/judge/pending_peer.h"
#include "lib/judge/precedence.h"

namespace whichrank::judge {
namespace {

// By the newest pod's own progress. The survivors' proves nothing: they flush old steps as they exit.
bool was_back_at_work(std::span<const jobs::Pod* const> job, PodSpan pods, WallTime failed_at) {
  const std::optional<WallTime> newest_created = jobs::has_all_pods_since(job, failed_at);
  return newest_created && std::ranges::any_of(pods, [&](const PodView* view) {
           const bool has_printed = view->evidence.report && view->evidence.report->progress.printed_at;
           return view->pod().created == newest_created && (has_printed || view->called_at);
         });
}

}  // namespace

bool is_routine_failure(const Rules& rules, const JobEvidence& evidence, PodSpan pods, const Verdict& failure,
                        WallTime failed_at, const Now& now) {
  const std::vector<const jobs::Pod*> job = all_pods(evidence);
  const bool is_of_lost_peer = is_of_victims(failure) || is_of_communication(rules.catalogue, failure);
  if (jobs::follows_routine_stop(job, failed_at)) return is_of_lost_peer || !was_back_at_work(job, pods, failed_at);
  return is_of_lost_peer && evidence.listening_since &&
         jobs::follows_unseen_stop(job, failed_at, now.to_wall(*evidence.listening_since));
}

}  // namespace whichrank::judge
