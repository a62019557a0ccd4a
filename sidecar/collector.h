#pragma once

#include <future>
#include <map>
#include <optional>

#include "lib/diagnosis/digester.h"
#include "lib/kube/metrics.h"
#include "lib/model/finding.h"
#include "sidecar/options.h"
#include "sidecar/pod_output.h"

namespace whichrank::sidecar {

// Brings all of one pod's evidence into one digest.
class Collector : private host::StreamSink {
 public:
  Collector(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
            kube::Metrics& metrics);

  // Reads what is new, and may wait a little for it. Returns true if there is more to read at once.
  bool poll(const std::stop_token& stop);

  // Reads to the end of everything, for at most `seconds`.
  void finish(double seconds);

  // Asks in the background; a later poll takes the answer. Only the first call counts.
  void ask_ras_once();

  // Grows whenever the digest may have changed.
  std::uint64_t revision() const { return revision_; }
  std::uint64_t reports() const { return reports_; }
  bool sees_output() const { return !output_ || output_->is_visible(); }
  Digest digest() const { return digester_.digest(); }
  const std::optional<PreflightReport>& preflight() const { return preflight_; }

 private:
  struct Version {
    std::int64_t size = -1;
    std::int64_t written = 0;
    bool operator==(const Version&) const = default;
  };
  struct Dump {
    Version seen;
    Version read;
  };

  std::size_t open(const std::string& name) override { return digester_.open(name); }
  void feed(std::size_t stream, std::string_view bytes) override;
  void close(std::size_t stream) override;
  void trouble(const std::string& message) override { metrics_.trouble("read", message); }

  bool read(double wait, const std::stop_token& stop);
  void read_dumps(bool writers_gone);
  void read_preflight();
  void add_report(const std::string& name, const Result<std::string>& content, const std::string& kind);
  void note_progress();

  const Options& options_;
  kube::Metrics& metrics_;
  prometheus::Counter& lines_;
  prometheus::Counter& bytes_;
  diagnosis::Digester digester_;
  const std::int64_t pod_began_;  // older files on a shared volume are an earlier run's
  host::FileFollower files_;
  std::optional<PodOutput> output_;
  std::map<std::string, Dump> dumps_;
  std::optional<PreflightReport> preflight_;
  std::stop_source ras_stop_;
  std::future<Result<std::string>> ras_;
  bool ras_asked_ = false;
  std::uint64_t counted_lines_ = 0;
  std::uint64_t revision_ = 1;
  std::uint64_t reports_ = 0;
};

}  // namespace whichrank::sidecar
