#include "lib/judge/job_activity.h"

#include <algorithm>
#include <cmath>

#include "lib/diagnosis/explain/live_ranks.h"
#include "lib/diagnosis/explain/live_sentence.h"
#include "lib/diagnosis/explain/live_stall.h"
#include "lib/stall/rank_states.h"

namespace whichrank::judge {
namespace {

// A straggler's figures are rewritten only for so large a change, and it is cleared after so long on time.
constexpr double kShareWorthTelling = 0.03;
constexpr Seconds kOnTimeFor = 30s;

// A wait in a part of the job, or within a long step, is told once it has lasted so much longer than any before at its
// place. One for a rank that works is told only beside ranks that go on, and after kLeastPartialWait.
constexpr double kWaitMargin = 1.5;
constexpr Seconds kWaitJitter = 1s;
constexpr Seconds kLeastPartialWait = 3s;
constexpr std::size_t kMostWaitPlaces = 256;

void mark_late(RankMap& map, const stall::Lateness& lateness) {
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

bool has_communicator_across_pods(const stall::JobRanks& job) {
  return std::ranges::any_of(job.communicators, [&](const std::vector<stall::JobRanks::Member>& members) {
    const stall::JobRanks::Rank& first = job.ranks[members.front().rank];
    const auto is_elsewhere = [&](const stall::JobRanks::Member& member) {
      return job.ranks[member.rank].pod != first.pod;
    };
    return members.front().count->size > std::ssize(first.activity().ranks) ||
           std::ranges::any_of(members, is_elsewhere);
  });
}

}  // namespace

void JobActivity::watch_lateness(const stall::JobRanks& job, Seconds clock_error, SteadyTime now) {
  std::optional<stall::Lateness> found = find_lateness(job);
  if (!found || found->by <= clock_error) {
    if (now - late_at_ > kOnTimeFor) lateness_.reset();
    return;
  }
  late_at_ = now;
  const bool is_same = lateness_ && lateness_->who == found->who && lateness_->side == found->side &&
                       std::abs(lateness_->share - found->share) < kShareWorthTelling;
  if (!is_same) lateness_ = std::move(found);
}

bool JobActivity::is_unusual(const stall::JobRanks& job, const stall::Standstill& standstill,
                             const std::string& place) const {
  using Scope = stall::Standstill::Scope;
  if (standstill.scope == Scope::whole) return true;
  const Seconds seen_for = standstill.seen_until - standstill.since;
  const auto usual = ended_waits_.find(place);
  if (usual != ended_waits_.end() && seen_for <= kWaitMargin * usual->second + kWaitJitter) return false;
  const auto is_blocked = [&](int index) {
    const stall::JobRanks::Rank& rank = job.ranks[index];
    return rank.seen->has_exited || rank.is_in_state(Stack::State::frozen) ||
           (rank.stack() != nullptr && rank.stack()->wait == Stack::Wait::blocked);
  };
  const bool is_late =
      standstill.kind == stall::Standstill::Kind::absent || standstill.kind == stall::Standstill::Kind::gpu;
  if (!is_late || (standstill.kind == stall::Standstill::Kind::absent && is_blocked(standstill.culprits.front())))
    return true;
  return standstill.scope == Scope::partial && seen_for >= kLeastPartialWait;
}

void JobActivity::learn_wait(const std::optional<stall::Standstill>& standstill, const std::string& place) {
  // A wait can drop out of sight while it lasts, so it has ended only once a later one has begun.
  if (!standstill) return;
  if (open_wait_ && standstill->since > open_wait_->since + open_wait_->seen_for - kWaitJitter / 2 &&
      (ended_waits_.size() < kMostWaitPlaces || ended_waits_.contains(open_wait_->place))) {
    Seconds& longest = ended_waits_[open_wait_->place];
    longest = std::max(longest, open_wait_->seen_for);
  }
  open_wait_ = {place, standstill->since, standstill->seen_until - standstill->since};
}

void JobActivity::update(const diagnosis::Catalogue& catalogue, std::span<const stall::PodActivity> pods,
                         const stall::JobContext& context, std::string_view kube_namespace, SteadyTime now) {
  const stall::JobRanks job(pods);
  const stall::Stillness stillness = find_standstill(job, context);
  const std::optional<stall::Standstill>& standstill = stillness.standstill;
  if (standing_since_ && !standstill) pace_.learn_gap(*standing_since_, now);
  standing_since_ = standstill ? std::optional(standstill->since) : std::nullopt;
  const std::string place = standstill ? diagnosis::culprit_place(job, *standstill) : "";
  learn_wait(standstill, place);

  // By what was seen, never by the clock alone: the job may have gone on since.
  Seconds held_for{};
  const bool is_partial = standstill && standstill->scope == stall::Standstill::Scope::partial;
  if (standstill) {
    // The ranks that go on print their progress too, and a blocked rank prints none.
    const bool may_print = !is_partial || standstill->may_be_harmless;
    held_for =
        standstill->seen_until -
        std::max(standstill->since, may_print ? context.printed_at.value_or(standstill->since) : standstill->since);
  }
  const bool has_counters =
      std::ranges::any_of(job.ranks, [](const auto& rank) { return rank.counted_at().has_value(); });
  const bool is_stall = standstill && (has_counters ? is_unusual(job, *standstill, place)
                                                    : held_for >= pace_.patience(standstill->since));
  const std::vector<RankGroup::State> states =
      rank_states(job, is_stall ? stillness : stall::Stillness{.is_idle = stillness.is_idle}, context, now);

  bool counters_move = false;
  is_seen_ = job.has_every_rank && !job.ranks.empty();
  is_waiting_ = is_stall && standstill->kind != stall::Standstill::Kind::alike;
  for (std::size_t index = 0; index < states.size(); ++index) {
    const stall::JobRanks::Rank& rank = job.ranks[index];
    const bool is_counted = rank.counted_at() && !rank.activity().is_overdue;
    counters_move |= is_counted && states[index] == RankGroup::State::moving;
    is_seen_ &= is_counted ? states[index] != RankGroup::State::unknown : rank.stack() != nullptr;
    is_waiting_ |= states[index] == RankGroup::State::waiting && (!is_stall || rank.is_in_state(Stack::State::waiting));
  }
  is_moving_ = counters_move && job.has_stepped && !is_stall;
  is_idle_ = stillness.is_idle;
  spans_pods_ = has_communicator_across_pods(job);
  if (counters_move && !is_stall) watch_lateness(job, context.clock_error, now);

  map_ = diagnosis::group_ranks(job, states);
  stall_.reset();
  if (is_stall) {
    const auto in_loader = [&](int index) {
      return job.ranks[index].stack() != nullptr && job.ranks[index].stack()->in_loader;
    };
    stall_ = {diagnosis::explain_standstill(catalogue, job, *standstill, map_, kube_namespace),
              std::max(held_for, Seconds()),
              std::ranges::any_of(standstill->culprits, in_loader) ? stall::Stalls::Work::loading_data
                                                                   : stall::Stalls::Work::other,
              standstill->since, is_partial};
  }
  if (lateness_) mark_late(map_, *lateness_);
}

}  // namespace whichrank::judge
