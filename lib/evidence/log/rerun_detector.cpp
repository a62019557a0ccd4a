#include "lib/evidence/log/rerun_detector.h"

#include "lib/evidence/decode/stamps.h"

namespace whichrank::diagnosis {
namespace {

// Silences after a run's end. The weaker the sign of a start, the longer the silence before it must be.
constexpr Seconds kSilenceBeforeSteps = 10s;   // more than clocks differ, and less than a job takes to start
constexpr Seconds kSilenceBeforeBanner = 60s;  // sooner, it may be the next command of the same script
constexpr Seconds kLongSilence = 3600s;        // more than a late pod or a launcher's retry takes
constexpr Seconds kSilenceOfNoRun = 12 * kLongSilence;

constexpr Seconds kOneFlush = 0.01s;  // a dying process prints its buffered steps within this
constexpr std::int64_t kLinesTimedAfterEnd = 4096;
constexpr std::size_t kMostEnded = 4096;  // ranks, and hosts
constexpr std::size_t kLongestEndedHost = 253;

}  // namespace

void RerunDetector::read(const Batch& batch, std::size_t first, std::size_t end, std::int64_t order) {
  if (!end_) return;
  for (std::size_t i = first; i < end; ++i) {
    const std::int64_t place = order + static_cast<std::int64_t>(i);
    if (place - end_->order > kLinesTimedAfterEnd) return;
    const std::optional<WallTime> time = parse_stamp(batch.lines()[i].stamp());
    if (const Seconds silence = time && latest_ ? *time - *latest_ : Seconds(); silence >= kSilenceBeforeSteps) {
      if (!end_->first_silence) {
        end_->first_silence = Rerun{.order = place, .between = *latest_ + silence / 2};
        ++silences_;
      }
      end_->longest_silence = std::max(end_->longest_silence, silence);
    }
    latest_ = std::max(latest_, time);
  }
}

std::optional<RerunDetector::Rerun> RerunDetector::shown_by_steps() const {
  if (!end_ || !end_->first_silence || may_be_retry()) return std::nullopt;
  if (progress_->time_training_since(end_->first_silence->order) < kOneFlush) return std::nullopt;
  const bool went_back = end_->step && progress_->last_step() <= end_->step;
  return went_back || end_->longest_silence >= kLongSilence ? std::optional(rerun()) : std::nullopt;
}

// Every pod has started before any of them trains.
std::optional<RerunDetector::Rerun> RerunDetector::shown_by_start(const Start& start) const {
  if (!end_) return after_silent_end(start);
  if (may_be_retry() && !start.is_launcher) return std::nullopt;
  const bool is_same_host = launcher_gave_up_ && started_hosts_.contains(start.host);
  const bool follows_training = end_->step && (is_same_host || end_->longest_silence >= kSilenceBeforeBanner);
  const bool went_on = progress_->steps_after(end_->order) >= kStepsPastFatal;
  if (went_on || (!follows_training && end_->longest_silence < kLongSilence)) return std::nullopt;
  return rerun();
}

std::optional<RerunDetector::Rerun> RerunDetector::shown_by(const Failure& failure) const {
  if (!end_ || may_be_retry()) return std::nullopt;
  const Seconds silence = end_->longest_silence;
  const bool was_dead = failure.rank && dead_ranks_.contains(*failure.rank);
  const bool raises_after_steps = failure.is_uncaught && progress_->steps_after(end_->order) >= kStepsPastError;
  const bool lives_again = was_dead && (has_started_again() || raises_after_steps || silence >= kLongSilence);
  const bool meets_again = failure.is_rendezvous && end_->step && silence >= kLongSilence;
  const bool is_far_later =
      (failure.is_rendezvous || (failure.is_own_fault && failure.ends_process)) && silence >= kSilenceOfNoRun;
  return lives_again || meets_again || is_far_later ? std::optional(rerun()) : shown_by_steps();
}

// A run may end without a word, as when it is killed.
std::optional<RerunDetector::Rerun> RerunDetector::after_silent_end(const Start& start) const {
  const std::optional<WallTime> active = std::max(started_at_, progress_->last_time());
  if (!active || !start.time || *start.time - *active < kSilenceOfNoRun) return std::nullopt;
  return Rerun{.order = start.order, .between = *start.time - kLongSilence};
}

void RerunDetector::on_start(const Start& start) {
  const std::string_view host = start.host;
  started_at_ = std::max(started_at_, start.time);
  if (end_) end_->has_banner = true;
  if (!launcher_gave_up_ && !host.empty() && host.size() <= kLongestEndedHost && started_hosts_.size() < kMostEnded)
    started_hosts_.emplace(host);
}

void RerunDetector::on_failure(const Failure& failure, const Batch::Line& line) {
  possible_start_ = possible_start();
  if (failure.ends_rank && failure.rank && dead_ranks_.size() < kMostEnded) dead_ranks_.insert(*failure.rank);
  has_died_ = has_died_ || failure.ends_process;
  const bool is_aftermath = end_ && !has_started_again() && end_->longest_silence < kLongSilence;
  if (failure.ends_process || is_aftermath) end_at(failure.order, line);
}

void RerunDetector::on_finish(std::int64_t order, const Batch::Line& line) {
  if (!has_died_) end_at(order, line);
}

void RerunDetector::on_launcher_summary() {
  launcher_lives_ = false;
  launcher_gave_up_ = true;
}

std::int64_t RerunDetector::possible_start() const {
  const bool went_back = end_ && has_died_ && end_->step && progress_->last_step() <= end_->step;
  return went_back && !may_be_retry() && has_started_again() ? end_->order + 1 : possible_start_;
}

void RerunDetector::end_at(std::int64_t order, const Batch::Line& line) {
  const bool was_timed = end_ && order - end_->order <= kLinesTimedAfterEnd;
  if (!was_timed) latest_ = std::max(latest_, parse_stamp(line.stamp()));
  end_ = End{.order = order, .step = progress_->last_step()};
}

// Steps alone may be what a dying process flushed, or what its peers still managed.
bool RerunDetector::has_started_again() const {
  if (progress_->steps_after(end_->order) < kStepsPastError) return end_->has_banner && launcher_gave_up_;
  if (end_->has_banner || launcher_gave_up_) return true;
  if (progress_->last_time())
    return end_->first_silence && progress_->time_training_since(end_->first_silence->order) >= kOneFlush;
  return end_->step && progress_->last_step() <= end_->step;
}

bool RerunDetector::may_be_retry() const { return launcher_lives_ && end_->longest_silence < kLongSilence; }

RerunDetector::Rerun RerunDetector::rerun() const {
  Rerun found = end_->first_silence.value_or(Rerun{.order = end_->order + 1});
  found.follows_death = has_died_;
  return found;
}

}  // namespace whichrank::diagnosis
