#include "sidecar/sources/dumps.h"

#include <malloc.h>
#include <sys/stat.h>

#include <algorithm>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/evidence/reports/report.h"
#include "lib/host/logs/file_follower.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kMaxDumpBytes = 16 << 20;
constexpr std::size_t kMaxDumps = 256;

Result<Digest> read_dump(const std::string& path, const std::string& name) {
  const Result<std::string> content = read_file(path, kMaxDumpBytes);
  return content ? diagnosis::read_report(name, *content) : content.error();
}

}  // namespace

void Dumps::poll(bool writers_gone) {
  for (const std::string& pattern : globs_) {
    for (const std::string& path : host::expand_glob(pattern)) {
      struct stat status{};
      if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) continue;
      if (status.st_mtim.tv_sec < not_before_ || (dumps_.size() == kMaxDumps && !dumps_.contains(path))) continue;
      const Version now{status.st_size, status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec};
      Dump& dump = dumps_[path];
      const bool settled = std::exchange(dump.seen, now) == now || writers_gone;
      if (settled && std::exchange(dump.read, now) != now) read(path, dump);
    }
  }
}

void Dumps::read(const std::string& path, Dump& dump) {
  const std::string name = printable(path.substr(path.rfind('/') + 1));
  if (const auto rank = diagnosis::rank_in_name(name)) ++written_[*rank];
  ++revision_;
  dump.report.reset();
  if (Result<Digest> report = read_dump(path, name)) {
    dump.report = *std::move(report);
  } else {
    metrics_.error("dump", name + ": " + report.error().message);
  }
  ::malloc_trim(0);  // parsing takes megabytes, for a moment
}

void Dumps::forget(Dump& dump) {
  if (dump.report) ++revision_;
  dump.report.reset();
}

void Dumps::forget_before(WallTime wall_time) {
  for (auto& [path, dump] : dumps_) {
    if (static_cast<double>(dump.read.written) / 1e9 < unix_seconds(wall_time)) forget(dump);
  }
}

void Dumps::forget(int rank) {
  for (auto& [path, dump] : dumps_) {
    if (diagnosis::rank_in_name(path) == rank) forget(dump);
  }
}

std::uint64_t Dumps::written_by(int rank) const {
  const auto found = written_.find(rank);
  return found == written_.end() ? 0 : found->second;
}

bool Dumps::is_settling() const {
  return std::any_of(dumps_.begin(), dumps_.end(),
                     [](const auto& entry) { return entry.second.seen != entry.second.read; });
}

Digest Dumps::report() const {
  Digest all;
  for (const auto& [path, dump] : dumps_) {
    if (dump.report) add_report(all, *dump.report);
  }
  return all;
}

}  // namespace whichrank::sidecar
