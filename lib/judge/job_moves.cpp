#include "lib/judge/job_moves.h"

#include <algorithm>

namespace whichrank::judge {
namespace {

constexpr Seconds kShortestRejudgeInterval = 50ms;
constexpr Seconds kRejudgeIntervalPerPod = 2.5ms;

void see_progress(JobMoves& moves, const PodView& view) {
  const ProgressReport& progress = view.evidence.report->progress;
  const std::optional<ProgressReport>& earlier = view.earlier_progress;
  // Times arrive as ages, so network delay shifts them a little in every report.
  // Accept a new time only when `moves` has changed, or that jitter would look like progress.
  const bool has_moved = !earlier || progress.moves != earlier->moves;
  if (has_moved && progress.printed_at > moves.printed_at) {
    moves.printed_at = progress.printed_at;
    moves.printer = view.pod().uid;
    moves.prints_evaluation = progress.prints_evaluation;
  }
  if (has_moved) moves.changed_at = std::max(moves.changed_at, progress.changed_at);
  if (has_moved || !earlier->quiet_since) moves.quiet_since = std::max(moves.quiet_since, progress.quiet_since);
  // A slow request made the last step look later than it was. The pod that printed it knows which came first.
  if (progress.quiet_since && moves.printed_at && view.pod().uid == moves.printer && !moves.is_quiet()) {
    moves.quiet_since = *moves.printed_at + 1ms;
  }
}

bool has_left_open_communicator(const RankActivity& rank) {
  return rank.has_exited && !std::ranges::all_of(rank.communicators, &CommunicatorCount::is_closed);
}

void see_counters(JobMoves& moves, const stall::ReportedActivity& reported) {
  const Activity& activity = reported.activity();
  if (activity.is_overdue && activity.still_for >= kLongProgressSpan) {
    moves.long_still_at = std::max(moves.long_still_at, std::optional(reported.at()));
  }
  if (activity.is_overdue && std::ranges::any_of(activity.ranks, has_left_open_communicator))
    moves.lost_rank_at = std::max(moves.lost_rank_at, std::optional(reported.at()));
  if (activity.has_stepped && activity.still_for && !activity.is_overdue) {
    moves.changed_at = std::max(moves.changed_at, std::optional(reported.at() - *activity.still_for));
  }
}

}  // namespace

void JobMoves::see(const PodView& view) {
  if (view.has_new_progress) see_progress(*this, view);
  if (view.has_new_activity && view.evidence.activity) see_counters(*this, *view.evidence.activity);
}

Seconds rejudge_interval(std::size_t pods) {
  return kShortestRejudgeInterval + kRejudgeIntervalPerPod * static_cast<double>(pods);
}

}  // namespace whichrank::judge
