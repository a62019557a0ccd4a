#pragma once

#include <map>
#include <set>

#include "lib/base/clock.h"
#include "sidecar/sources/dumps.h"

namespace whichrank::sidecar {

// Asks the pod's ranks for dumps through PyTorch's pipes, STEM<rank>.pipe, one round at a time.
class DumpRequests {
 public:
  DumpRequests(std::string stem, const Dumps& dumps, http::Metrics& metrics);

  // Returns false if no rank listens. A pipe made after `last_progress`, a wall time, is a process that is starting.
  bool begin_round(WallTime last_progress, SteadyTime now);

  // Once every rank has answered or been given up on: the ranks that do not run.
  std::optional<RankSet> end_round(SteadyTime now);

 private:
  struct Request {
    std::string pipe;
    std::uint64_t written_before = 0;
    SteadyTime asked_at{};
    bool repeated = false;
  };

  bool is_answered(int rank, const Request& request) const { return dumps_.written_by(rank) > request.written_before; }
  bool ask(const std::string& pipe);

  const std::string stem_;
  const Dumps& dumps_;
  http::Metrics& metrics_;
  prometheus::Counter& asked_;
  std::map<int, Request> requests_;
  std::set<int> writing_elsewhere_;
};

// Counts requests of one kind, "dump" or "ras".
prometheus::Counter& count_of_requests(http::Metrics& metrics, const std::string& kind);

}  // namespace whichrank::sidecar
