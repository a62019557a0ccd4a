#include "lib/stall/job_activity.h"

#include <algorithm>
#include <cmath>

#include "lib/stall/explain.h"

namespace whichrank::stall {
namespace {

// A straggler's figures are rewritten only for so large a change, and it is cleared after so long on time.
constexpr double kShareWorthTelling = 0.03;
constexpr Seconds kOnTimeFor = 30s;

void mark_late(RankMap& map, const Lateness& lateness) {
  if (!lateness.who.rank) return;
  for (RankGroup& group : map) {
    if (group.state != RankGroup::State::moving || !group.ranks.contains(*lateness.who.rank)) continue;
    std::vector<int> others = group.ranks.ranks();
    std::erase(others, *lateness.who.rank);
    group.ranks = RankSet(std::move(others));
    --group.count;
    map.insert(map.begin(), {.state = RankGroup::State::late,
                             .ranks = RankSet({*lateness.who.rank}),
                             .count = 1,
                             .where = to_text(lateness)});
    return;
  }
}

}  // namespace

void JobActivity::watch_lateness(const JobRanks& job, Seconds clock_error, SteadyTime now) {
  std::optional<Lateness> found = find_lateness(job);
  if (!found || found->by <= clock_error) {
    if (now - late_at_ > kOnTimeFor) lateness_.reset();
    return;
  }
  late_at_ = now;
  const bool is_same = lateness_ && lateness_->who == found->who && lateness_->side == found->side &&
                       std::abs(lateness_->share - found->share) < kShareWorthTelling;
  if (!is_same) lateness_ = std::move(found);
}

void JobActivity::update(std::span<const PodActivity> pods, const JobContext& context, std::string_view kube_namespace,
                         SteadyTime now) {
  const JobRanks job(pods);
  const auto is_counted = [](const JobRanks::Rank& rank) {
    return rank.pod->reported->activity().still_for.has_value();
  };
  const auto moves = [&](const JobRanks::Rank& rank) {
    return is_counted(rank) && !rank.pod->reported->activity().is_overdue;
  };
  const bool is_moving = std::ranges::any_of(job.ranks, moves);
  is_moving_ = is_moving && job.has_stepped;
  const auto is_read = [&](const JobRanks::Rank& rank) { return rank.stack() != nullptr || moves(rank); };
  is_seen_ = job.is_complete && !job.ranks.empty() && std::ranges::all_of(job.ranks, is_read);
  const bool is_still = !is_moving && std::ranges::any_of(job.ranks, is_counted);
  if (is_moving) watch_lateness(job, context.clock_error, now);

  std::optional<Standstill> standstill = find_standstill(job, context);
  if (standing_since_ && !standstill) patience_.on_gap(*standing_since_, now);
  standing_since_ = standstill ? std::optional(standstill->since) : std::nullopt;
  stall_.reset();
  if (standstill) {
    // By what was seen, never by the clock alone: the job may have gone on since.
    const Seconds held_for = std::ranges::min_element(job.ranks, {}, &JobRanks::Rank::at)->at() -
                             std::max(standstill->since, context.printed_at.value_or(standstill->since));
    const auto in_loader = [&](int place) {
      return job.ranks[place].stack() != nullptr && job.ranks[place].stack()->in_loader;
    };
    if (is_still || held_for >= patience_.at(standstill->since)) {
      stall_ = {
          explain(job, *standstill, kube_namespace), std::max(held_for, Seconds()),
          std::ranges::any_of(standstill->culprits, in_loader) ? Stalls::Work::loading_data : Stalls::Work::other};
    }
  }
  map_ = stall_ ? stall_->verdict.stacks : group_stacks(job, std::nullopt);
  if (lateness_) mark_late(map_, *lateness_);
}

}  // namespace whichrank::stall
