#pragma once

#include "lib/model/timed_map.h"

namespace whichrank::cli {

// What `top` shows of a job in a cluster.
struct JobMap {
  TimedMap map;
  std::string holder;  // the pod that it is on; empty if the map only says why there is none
};

// The newest map on the job's running pods. Without one the job has ended, or is unknown.
JobMap map_on_pods(const std::vector<Json>& pods);

}  // namespace whichrank::cli
