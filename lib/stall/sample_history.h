#pragma once

#include <optional>
#include <string>

#include "lib/base/clock.h"
#include "lib/model/digest.h"

namespace whichrank::stall {

// The samples that were taken in one silence: whether they change, and when to take the next.
class SampleHistory {
 public:
  explicit SampleHistory(SteadyTime silent_since = {}) : silent_since_(silent_since), unchanged_since_(silent_since) {}

  void add(std::string sample, SteadyTime asked_at);

  // Seconds for which the job is known not to have moved. Empty until two samples in a row are equal.
  std::optional<Seconds> held_for() const;
  SteadyTime asked_at() const { return asked_at_; }
  bool has_changed() const { return samples_ > 1 && equal_ == 1; }

  // Samples grow rarer as the silence lasts, since each prints a line in the job's log.
  SteadyTime due(bool stalled) const;

 private:
  SteadyTime silent_since_;
  SteadyTime unchanged_since_;
  SteadyTime asked_at_{};
  int samples_ = 0;
  int equal_ = 0;
  std::string last_;
};

// Equal for two readings of dumps that show every rank in the same place.
std::string fingerprint(const Digest& reports);

}  // namespace whichrank::stall
