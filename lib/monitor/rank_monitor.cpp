#include "lib/monitor/rank_monitor.h"

namespace whichrank {

RankMonitor::RankMonitor(Options options)
    : poller_(
          std::move(options), [this] { wakeup_.notify(); }, steady_now()),
      thread_([this](const std::stop_token& stop) {
        while (wakeup_.wait_for(poller_.poll_interval(), stop)) poller_.step(both_clocks());
      }) {}

}  // namespace whichrank
