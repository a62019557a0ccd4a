#include "lib/stall/stalls.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"

namespace whichrank::stall {
namespace {

constexpr double kMargin = 1.5;  // checkpoints vary
constexpr std::size_t kRecentPauses = 5;
constexpr int kRepeatedly = 3;

}  // namespace

void Stalls::hold(const std::vector<Culprit>& culprits, Seconds held_for, SteadyTime now, Work work) {
  if (!present_) {
    present_ = Stall{.began = now - held_for};
    ++count_;
  }
  present_->seconds = held_for;
  present_->culprit.reset();
  if (culprits.size() != 1) return;
  const bool may_be_checkpoint = work == Work::other || (work == Work::unknown && culprits.front().rank == 0);
  if (!may_be_checkpoint) present_->culprit = culprits.front();
}

void Stalls::resume(SteadyTime now) {
  if (!present_) return;
  present_->seconds = std::max(present_->seconds, now - present_->began);
  learn_pause(present_->seconds);
  paused_seconds_ += present_->seconds;
  recent_.push_back(*present_);
  if (recent_.size() > kRecentPauses) recent_.pop_front();
  present_.reset();
}

void Stalls::learn_pause(Seconds seconds) { longest_pause_ = std::max(longest_pause_, seconds); }

Seconds Stalls::alarm_after(Seconds floor) const { return std::max(floor, kMargin * longest_pause_); }

// By what samples have shown, never by the clock alone: the job may have gone on without printing.
bool Stalls::is_alarm(Seconds floor) const { return present_ && present_->seconds > alarm_after(floor); }

std::optional<Straggler> Stalls::straggler() const {
  for (const Stall& candidate : recent_) {
    if (!candidate.culprit) continue;
    int times = 0;
    Seconds total{};
    for (const Stall& pause : recent_) {
      if (pause.culprit != candidate.culprit) continue;
      ++times;
      total += pause.seconds;
    }
    if (times < kRepeatedly) continue;
    return Straggler{*candidate.culprit,
                     fmt::format("{} kept the others waiting in {} of the job's last pauses, for {:.0f} s in all.",
                                 upper_first(to_text(*candidate.culprit)), times, total.count())};
  }
  return std::nullopt;
}

}  // namespace whichrank::stall
