#pragma once

#include "lib/protocol/sidecar_report.h"
#include "sidecar/snapshot.h"
#include "sidecar/sources/collector.h"
#include "sidecar/stall/progress_watch.h"

namespace whichrank::sidecar {

// Reads the pod's logs, output and dumps. Any call may block on a mount or on the agent. For one thread at a time.
class PodReader {
 public:
  // What the reader cannot know by itself.
  struct Request {
    std::optional<protocol::SidecarReply> reply;  // if one has come since the last request
    bool is_failing = false;
    std::optional<SteadyTime> called_at;  // when the pod's ranks last called NCCL
  };

  PodReader(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
            const diagnosis::DigesterOptions& digesting, http::Metrics& metrics);

  // Returns as soon as something is new, and otherwise after a second or one long poll of the agent.
  PodReading read(const Request& request, const std::stop_token& stop);

  // Reads to the end of everything, the logs for at most `limit`.
  PodReading read_to_end(const Request& request, Seconds limit);

 private:
  struct InputVersions {
    std::uint64_t log = 0;
    std::uint64_t dumps = 0;
    std::uint64_t samples = 0;
    bool operator==(const InputVersions&) const = default;
  };

  void follow(const Request& request);
  void poll(const Request& request, const std::stop_token& stop);
  void watch_progress(const Request& request, bool sees_output);
  Seconds max_sleep(SteadyTime now) const;
  InputVersions input_versions() const;
  bool has_changed() const;
  const PodReading& update_reading();

  Collector collector_;
  Dumps dumps_;
  ProgressWatch progress_;
  PodReading reading_;
  InputVersions digested_versions_;
  bool is_caught_up_ = false;
  SteadyTime next_poll_at_;
  SteadyTime active_at_;
};

}  // namespace whichrank::sidecar
