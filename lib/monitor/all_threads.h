#pragma once

#include <functional>
#include <stop_token>

#include "lib/base/result.h"
#include "lib/model/activity.h"

// One reading of every thread of a pod's ranks, for `whichrank stacks`.
namespace whichrank {

// A rank that makes no progress for so long is stuck, so it may be paused for its native frames.
inline constexpr Seconds kStuckTestTime = 1.5s;
// Enough for 8 ranks with 30 threads of 40 frames each.
inline constexpr std::size_t kAllThreadsLimit = 1 << 20;

using StackReading = std::function<Result<Activity>(const StackQuery&, const std::stop_token&)>;

// `counters` is the plugin's folder, or empty. Each rank comes with the communicators that tell its number.
Result<Activity> read_all_threads(const std::string& counters, const StackReading& read_stacks,
                                  const std::stop_token& stop = {}, Seconds stuck_test_time = kStuckTestTime);

// As JSON of about kAllThreadsLimit at most. If frames had to be left out, `unwatched` says so.
std::string dump_all_threads(Activity activity);

}  // namespace whichrank
