#pragma once

#include <thread>

#include "lib/monitor/rank_poller.h"

namespace whichrank {

// Steps a RankPoller on a thread of its own.
class RankMonitor {
 public:
  using Options = RankPoller::Options;
  using Reading = RankPoller::Reading;

  explicit RankMonitor(Options options);

  Reading reading() const { return poller_.reading(steady_now()); }

 private:
  Wakeup wakeup_;
  RankPoller poller_;
  std::jthread thread_;
};

}  // namespace whichrank
