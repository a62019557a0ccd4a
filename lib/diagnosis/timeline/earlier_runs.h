#pragma once

#include <span>
#include <string>

#include "lib/model/digest.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {

// Decides for a whole job whether what its logs mark as an earlier run's is left out. It points into the digests.
class EarlierRuns {
 public:
  explicit EarlierRuns(std::span<const Digest* const> digests);

  bool are_left_out() const { return are_left_out_; }
  bool leaves_out(const Observation& seen) const;
  bool leaves_out_part_of(const Digest& digest) const;
  // Empty if there is nothing to say.
  std::string note(bool job_failed) const;

 private:
  bool are_left_out_ = false;
  const Observation* heaviest_ = nullptr;
};

}  // namespace whichrank::diagnosis
