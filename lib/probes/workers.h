#pragma once

#include <chrono>
#include <functional>
#include <mutex>
#include <string>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/file.h"
#include "lib/model/probe.h"

// Probes run in child processes, so that a driver that hangs or crashes cannot take the preflight with it.

namespace whichrank::probes {

using Clock = std::chrono::steady_clock;

inline Clock::time_point after(Seconds wait) {
  return Clock::now() + std::chrono::duration_cast<Clock::duration>(wait);
}

inline Seconds since(Clock::time_point start) { return Clock::now() - start; }

// Sends a worker's results to its parent. Any of its threads may use it.
class Reporter {
 public:
  explicit Reporter(Descriptor pipe) : pipe_(std::move(pipe)) {}

  // Announces the step, does `work`, and reports the outcome: that of the Failure thrown, if any. If `work` has not
  // returned after `timeout`, the parent calls the step stalled.
  Outcome step(ProbeStep step, Seconds timeout, const std::function<void(ProbeStep&)>& work);

  void gpu(const GpuInfo& gpu) { send({{"gpu", gpu}}); }
  void health(const std::vector<GpuHealth>& health) { send({{"health", health}}); }

 private:
  void send(const Json& message);

  Descriptor pipe_;
  std::mutex mutex_;
};

class Workers {
 public:
  // Workers that have no step under way are killed once all have been silent for `idle_timeout`.
  explicit Workers(Seconds idle_timeout = 0s) : idle_timeout_(idle_timeout) {}

  // Forks, so no thread may be running. If that fails, `task` is reported as crashed.
  void start(Task task, const std::function<void(Reporter&)>& work);

  // Waits until each worker has ended, and has given its devices back, or has overrun its deadlines.
  ProbeResults collect();

 private:
  struct OpenStep {
    ProbeStep step;
    Clock::time_point started;
    Clock::time_point deadline;
  };

  struct Worker {
    int pid = -1;
    Descriptor pipe;
    std::string pending;
    std::vector<OpenStep> open;
  };

  Clock::time_point deadline_of(const Worker& worker) const;
  bool read_from(Worker& worker);
  void handle(Worker& worker, const Json& message);
  void record(const ProbeStep& step);
  void finish(Worker& worker, bool overdue);

  Seconds idle_timeout_;
  Clock::time_point last_heard_ = Clock::now();
  std::vector<Worker> workers_;
  ProbeResults results_;
};

}  // namespace whichrank::probes
