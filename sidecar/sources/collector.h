#pragma once

#include <memory>
#include <optional>

#include "lib/evidence/digester.h"
#include "lib/http/metrics.h"
#include "lib/model/finding.h"
#include "sidecar/options.h"
#include "sidecar/sources/pod_output.h"

namespace whichrank::sidecar {

// Brings one pod's logs into one digest.
class Collector : private host::StreamSink {
 public:
  Collector(const Options& options, const diagnosis::Catalogue& catalogue, const std::string& pod,
            const diagnosis::DigesterOptions& digesting, http::Metrics& metrics);

  // Reads what is new, and may wait `wait` for it. Returns true if there is more to read at once.
  bool poll(Seconds wait, const std::stop_token& stop);

  // Reads to the end of everything, for at most `limit`.
  void finish(Seconds limit);
  void forget_before(WallTime epoch);

  // Grows whenever the digest may have changed.
  std::uint64_t version() const { return version_; }
  bool sees_output() const { return !output_ || output_->is_visible(); }
  Digest digest() const { return digester_.digest(); }
  diagnosis::Advances advances() const { return digester_.advances(); }
  const std::shared_ptr<const PreflightReport>& preflight() const { return preflight_; }

  // Older files on a shared volume are an earlier run's.
  std::int64_t pod_began() const { return pod_began_; }

 private:
  std::size_t open(const std::string& name) override { return digester_.open(name); }
  void feed(std::size_t stream, std::string_view bytes) override;
  void close(std::size_t stream) override;
  void error(const std::string& message) override { metrics_.error("read", message); }

  void read_preflight();
  void count_lines();

  const Options& options_;
  http::Metrics& metrics_;
  prometheus::Counter& lines_;
  prometheus::Counter& bytes_;
  diagnosis::Digester digester_;
  const std::int64_t pod_began_;
  host::FileFollower files_;
  std::optional<PodOutput> output_;
  std::shared_ptr<const PreflightReport> preflight_;
  std::uint64_t counted_lines_ = 0;
  std::uint64_t version_ = 1;
};

}  // namespace whichrank::sidecar
