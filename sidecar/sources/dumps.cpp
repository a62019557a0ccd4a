#include "sidecar/sources/dumps.h"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <set>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/evidence/reports/report.h"
#include "lib/host/logs/log_files.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kMostDumpNotes = 4;
constexpr Seconds kReadingPerPoll = 1s;  // the output waits meanwhile
constexpr Seconds kLastReading = 5s;

Result<Digest> read_dump(const std::string& path, const std::string& name, std::size_t size, std::size_t memory) {
  if (size > memory / 2) {
    return Error{fmt::format("it is too large for the {} MiB that the sidecar's memory limit leaves", memory >> 20)};
  }
  const Result<std::string> content = read_file(path, std::min(memory / 2, diagnosis::kMaxReport));
  return content ? diagnosis::read_report(name, *content, memory - content->size()) : content.error();
}

}  // namespace

std::size_t memory_for_dumps() {
  constexpr std::int64_t kRestOfTheSidecar = 28 << 20;
  constexpr std::int64_t kLeast = 8 << 20;
  std::int64_t memory = diagnosis::kMaxReportMemory;
  for (const char* path : {"/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"}) {
    const std::optional<std::int64_t> limit = parse_int(trim(read_file(path).value_or("")));
    if (limit) memory = std::min(memory, std::max(*limit - kRestOfTheSidecar, kLeast));
  }
  return memory;
}

void Dumps::poll(bool writers_gone) {
  const std::vector<std::string> settled = find_settled(writers_gone);
  if (settled.empty()) return;
  keep_newest();
  const SteadyTime deadline = steady_now() + (writers_gone ? kLastReading : kReadingPerPoll);
  for (const std::string& path : settled) {
    Dump& dump = dumps_.at(path);
    if (dump.read == dump.seen) continue;
    if (steady_now() > deadline) {
      if (writers_gone) metrics_.error("dump", "there was no time to read every dump before the end");
      return;
    }
    dump.read = dump.seen;
    read(path, dump);
  }
}

// The dumps that have changed since they were read, and are not being written.
std::vector<std::string> Dumps::find_settled(bool writers_gone) {
  std::set<std::string> present;
  std::vector<std::string> settled;
  for (const std::string& pattern : globs_) {
    for (const std::string& path : host::expand_glob(pattern)) {
      const std::optional<host::FileStatus> status = host::status_of(path);
      if (!status || !status->is_regular || status->size == 0) continue;
      if (status->written_ns / 1'000'000'000 < not_before_ || !present.insert(path).second) continue;
      const Version now{.size = status->size, .written = status->written_ns};
      Dump& dump = dumps_[path];
      if (dump.read != now && (dump.seen == now || writers_gone)) settled.push_back(path);
      dump.seen = now;
    }
  }
  // What was read of a deleted dump stays true.
  std::erase_if(dumps_, [&](const auto& entry) { return !entry.second.report && !present.contains(entry.first); });
  for (auto& [path, dump] : dumps_) {
    if (!present.contains(path)) dump.seen = dump.read;
  }
  return settled;
}

void Dumps::keep_newest() {
  std::vector<Dump*> wanted;
  for (auto& [path, dump] : dumps_) {
    if (dump.report || dump.seen != dump.read) wanted.push_back(&dump);
  }
  if (wanted.size() <= kMaxDumps) return;
  std::ranges::stable_sort(wanted, std::greater(), [](const Dump* dump) { return dump->seen.written; });
  for (std::size_t i = kMaxDumps; i < wanted.size(); ++i) {
    forget(*wanted[i]);
    wanted[i]->read = wanted[i]->seen;
  }
  metrics_.error("dump", fmt::format("more than {0} dumps: only the newest {0} are used", kMaxDumps));
}

void Dumps::read(const std::string& path, Dump& dump) {
  const std::string name = printable(path.substr(path.rfind('/') + 1));
  if (const auto rank = diagnosis::rank_in_name(name)) ++written_[*rank];
  ++version_;
  dump.report.reset();
  if (Result<Digest> report = read_dump(path, name, dump.read.size, memory_)) {
    dump.report = std::make_unique<Digest>(*std::move(report));
  } else {
    metrics_.error("dump", name + ": " + report.error().message);
    dump.report = std::make_unique<Digest>(Digest{.notes = {name + " was not read: " + report.error().message + "."}});
  }
  ::malloc_trim(0);  // parsing takes megabytes, for a moment
}

void Dumps::forget(Dump& dump) {
  if (dump.report) ++version_;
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
  all.notes.resize(std::min(all.notes.size(), kMostDumpNotes));
  return all;
}

}  // namespace whichrank::sidecar
