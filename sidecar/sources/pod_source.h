#pragma once

#include "lib/monitor/source.h"
#include "sidecar/sources/pod_reader.h"

namespace whichrank::sidecar {

// The pod's logs, output and dumps, read where a hung mount or a silent agent holds up nothing else.
class PodSource {
 public:
  // Longer than a long poll of the agent. After it, the last reading no longer says that the pod is silent.
  static constexpr Seconds kReadingDeadline = 12s;

  using Read = std::function<PodReading(const PodReader::Request&, const std::stop_token&)>;
  using ReadToEnd = std::function<PodReading(const PodReader::Request&, Seconds limit)>;
  // One call of either runs at a time, on another thread.
  struct Reader {
    Read read;
    ReadToEnd read_to_end;
  };

  PodSource(Reader reader, Wakeup& wakeup, http::Metrics& metrics);

  // Keeps the reply for the next request.
  void follow(const protocol::SidecarReply& reply);
  // Does nothing while a request is open.
  void request(bool is_failing, std::optional<SteadyTime> called_at, SteadyTime now);
  void poll(SteadyTime now);

  // Reads the logs for at most `limit`, and returns by `deadline` even if that hangs.
  void finish(Seconds limit, SteadyTime deadline);

  const PodReading& reading() const { return reading_; }

 private:
  bool wait_for_answer(SteadyTime deadline);
  void give_up_waiting();

  const Reader reader_;
  Wakeup& wakeup_;
  http::Metrics& metrics_;
  PodReader::Request next_;
  bool is_told_to_sample_ = false;
  bool is_overdue_ = false;
  bool is_known_unseen_ = false;  // the last reading itself said that it cannot see the output
  PodReading reading_;
  Source<PodReading> source_;
};

// A PodReader that is made by its first reading, since that too looks at a mount.
PodSource::Reader read_own_pod(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
                               const diagnosis::DigesterOptions& digesting, http::Metrics& metrics);

}  // namespace whichrank::sidecar
