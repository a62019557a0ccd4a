#include "lib/evidence/log/run_boundaries.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::int64_t kLinesAfterSummary = 12;  // in which a scheduler reports the launcher's exit
constexpr std::size_t kMostRemembered = 4096;    // ranks, and launchers

}  // namespace

void RunBoundaries::on_new_source(std::int64_t order) {
  earlier_ = certain();
  source_began_ = order;
  pending_ = {};
  progress_.watch_beyond(std::nullopt);
}

void RunBoundaries::on_failure(const Failure& failure) {
  const bool dies_again = pending_.start && pending_.has_banner && failure.dead_rank &&
                          pending_.dead_before_start.contains(*failure.dead_rank) &&
                          progress_.steps_after(*pending_.start) > 0;
  if (dies_again || got_further()) confirm();
  const bool ends_the_summary = failure.is_final && pending_.start && !pending_.has_banner &&
                                !pending_.exited_since_start && failure.order - *pending_.start <= kLinesAfterSummary;
  if (ends_the_summary) {
    pending_.start = failure.order + 1;
    return;
  }
  pending_.had_own_fault = pending_.had_own_fault || failure.is_own_fault;
  if (failure.is_exit_mid_run) pending_.exited_since_start = pending_.launcher_lives = true;
  if (failure.is_final) pending_.launcher_lives = false;
  if (!failure.is_deadly && !failure.is_final && !failure.is_exit_mid_run) return;
  pending_.died_since_start = true;
  pending_.step_at_death = progress_.last_step();
  if (failure.dead_rank && pending_.dead_since_start.size() < kMostRemembered)
    pending_.dead_since_start.insert(*failure.dead_rank);
}

void RunBoundaries::on_launcher_summary(std::int64_t order, int first_rank) {
  if (pending_.start && pending_.exited_since_start && pending_.launchers.contains(first_rank)) {
    const bool had_own_fault = pending_.had_own_fault;
    confirm();
    pending_.had_own_fault = had_own_fault;
    pending_.step_at_death = progress_.last_step();
  }
  pending_.launcher_lives = false;
  if (pending_.launchers.size() < kMostRemembered) pending_.launchers.insert(first_rank);
  const bool is_under_way = pending_.start && (pending_.has_launch || progress_.steps_after(*pending_.start) > 0);
  if (!is_under_way) propose(order + 1);
}

void RunBoundaries::on_start(std::int64_t order, bool is_launcher) {
  if (got_further()) confirm();
  if (pending_.launcher_lives && !is_launcher) return;
  // One rank may print NCCL's banner after another has failed, so it does not outweigh a launcher's summary.
  const bool follows_death = pending_.died_since_start && (is_launcher || pending_.launchers.empty());
  const bool follows_summary = pending_.start && !pending_.has_banner && !pending_.died_since_start;
  if (!follows_death && !follows_summary) return;
  propose(order);
  pending_.has_banner = true;
  pending_.has_launch = is_launcher;
  pending_.launcher_lives = false;
}

void RunBoundaries::on_rerun(std::int64_t order) {
  propose(order);
  confirm();
}

void RunBoundaries::propose(std::int64_t order) {
  pending_.start = order;
  pending_.has_banner = pending_.has_launch = pending_.died_since_start = pending_.exited_since_start = false;
  if (pending_.dead_before_start.size() < kMostRemembered) pending_.dead_before_start.merge(pending_.dead_since_start);
  progress_.watch_beyond(pending_.step_at_death);
  ++starts_;
}

void RunBoundaries::confirm() {
  earlier_ = {source_began_, pending_.start.value_or(0)};
  pending_ = {};
  progress_.watch_beyond(std::nullopt);
}

// Without a banner, a few steps may be output that the dying processes flushed.
bool RunBoundaries::got_further() const {
  if (!pending_.start || pending_.died_since_start) return false;
  if (progress_.steps_beyond() >= (pending_.has_banner ? kStepsPastError : kStepsPastFatal)) return true;
  const bool has_finished = progress_.finished() && progress_.steps_after(*pending_.start) >= kStepsPastFatal;
  return has_finished && pending_.had_own_fault &&
         (pending_.has_launch || (pending_.has_banner && pending_.step_at_death));
}

RunBoundaries::Lines RunBoundaries::certain() const {
  if (!pending_.start) return earlier_;
  const bool trains_at_last = pending_.has_launch && pending_.had_own_fault && !pending_.step_at_death &&
                              !pending_.died_since_start && progress_.steps_after(*pending_.start) >= kStepsPastFatal;
  return trains_at_last || got_further() ? Lines{source_began_, *pending_.start} : earlier_;
}

RunBoundaries::Lines RunBoundaries::possible() const {
  if (!pending_.start) return {};
  const int steps = progress_.steps_after(*pending_.start);
  const bool has_started = pending_.has_launch || steps >= (pending_.has_banner ? kStepsPastError : kStepsPastFatal);
  return has_started ? Lines{source_began_, *pending_.start} : Lines{};
}

}  // namespace whichrank::diagnosis
