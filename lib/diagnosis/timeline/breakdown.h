#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "lib/model/digest.h"
#include "lib/model/pod_state.h"
#include "lib/rules/catalogue.h"

// When a watched job began to fail, and when it had last moved before that.
namespace whichrank::diagnosis {

// A job that makes progress this long after a failure has gone on from it.
inline constexpr Seconds kProgressPastFailure = 5s;
// The same for the pod that printed the error, whose progress may be buffered output that a dying process flushed.
inline constexpr Seconds kOwnProgressPastError = 60s;

// What a pod's output shows without an exit code: a collective or its transport failed, or a worker died.
struct LoggedFailure {
  std::int64_t deaths = 0;          // reports by a launcher that a worker ended badly
  std::optional<WallTime> died_at;  // the last of those
  std::optional<WallTime> first_at;
  std::optional<WallTime> last_at;

  // Whether the job, which last moved at `progress_at`, has gone on from it. A death needs a verdict even so.
  bool is_outlived(std::optional<WallTime> progress_at) const;
  // When it began, leaving out an earlier message that the job went on from.
  std::optional<WallTime> began(std::optional<WallTime> progress_at) const;
};

std::optional<LoggedFailure> logged_failure(const Catalogue& catalogue, const Digest& digest);

// Such a message fails a job whose containers still run.
bool is_communication_failure(const Catalogue& catalogue, const Observation& observation);

bool has_died(const PodState* pod);

// It points into the digests.
class Breakdown {
 public:
  // `known_progress` is the job's last, in case the pod that printed it is not among the digests.
  Breakdown(const Catalogue& catalogue, std::span<const Digest* const> digests, std::span<const PodState> pods,
            std::optional<WallTime> known_progress);

  // Whether a log shows a failed collective or a dead worker.
  bool is_logged() const { return is_logged_; }
  // Whether the steps that followed an error were those of restarted workers.
  bool ended_its_run(const Observation& error) const;
  // Whether the job made progress between an error in this digest and its breakdown.
  bool moved_on_from(const Observation& error, const Digest& digest) const;

 private:
  void find_progress(std::span<const Digest* const> digests, std::optional<WallTime> until,
                     std::optional<WallTime> known);

  bool is_logged_ = false;
  std::optional<WallTime> died_at_;
  std::optional<WallTime> progress_at_;
  const Digest* moved_last_ = nullptr;
};

}  // namespace whichrank::diagnosis
