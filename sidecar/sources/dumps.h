#pragma once

#include <map>

#include "lib/base/clock.h"
#include "lib/http/metrics.h"
#include "lib/model/digest.h"

namespace whichrank::sidecar {

// What one dump may take while it is read, so that the container stays within its memory limit.
std::size_t memory_for_dumps();

// The newest flight-recorder dump of each rank.
class Dumps {
 public:
  static constexpr std::size_t kMaxDumps = 1024;  // of more, the newest count

  // Files last written before `not_before` are an earlier run's.
  Dumps(std::vector<std::string> globs, std::int64_t not_before, http::Metrics& metrics,
        std::size_t memory = memory_for_dumps())
      : globs_(std::move(globs)), not_before_(not_before), metrics_(metrics), memory_(memory) {}

  // PyTorch overwrites a dump in place, so one is read only when two polls find it the same, or `writers_gone`.
  // One poll reads for a bounded time, and leaves the rest to the next.
  void poll(bool writers_gone = false);

  // For dumps of a moment that the job has moved on from.
  void forget_before(WallTime wall_time);
  void forget(int rank);

  // How many dumps the rank has written, readable or not.
  std::uint64_t written_by(int rank) const;

  bool is_settling() const;
  Digest report() const;
  std::uint64_t version() const { return version_; }

 private:
  struct Version {
    std::int64_t size = -1;
    std::int64_t written = 0;  // nanoseconds
    bool operator==(const Version&) const = default;
  };
  struct Dump {
    Version seen;
    Version read;
    std::unique_ptr<Digest> report;
  };

  std::vector<std::string> find_settled(bool writers_gone);
  void keep_newest();
  void read(const std::string& path, Dump& dump);
  void forget(Dump& dump);

  const std::vector<std::string> globs_;
  const std::int64_t not_before_;
  http::Metrics& metrics_;
  const std::size_t memory_;
  std::map<std::string, Dump> dumps_;
  std::map<int, std::uint64_t> written_;
  std::uint64_t version_ = 0;
};

}  // namespace whichrank::sidecar
