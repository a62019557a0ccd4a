#pragma once

#include "lib/model/rank_map.h"

namespace whichrank {

// How long a map that does not say when it expires is believed.
inline constexpr Seconds kLifetimeOfUndatedMap = 5min;

// What `top` shows, as the operator's annotation and the folder of `run` hold it.
struct TimedMap {
  RankMap groups;
  WallTime at;                      // when it was written
  std::optional<WallTime> expires;  // its writer replaces it before then, or has stopped

  // The job's state, in the words of judge::JobState. Older writers leave these empty.
  std::string state;
  std::string source;
  std::optional<WallTime> seen_at;
  std::string missing;
  std::optional<WallTime> last_progress;
  std::optional<Seconds> step_time;

  bool has_ended = false;  // this never expires
};

Json to_json(const TimedMap& map);
// For untrusted input.
TimedMap timed_map_from_json(const Json& json);

// What the map still shows at `now`. Once it has expired, the job and every rank are unknown.
TimedMap as_of(TimedMap map, WallTime now);

}  // namespace whichrank
