#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::host {
namespace {

// Of each kind, so that a storm of one cannot push out another.
constexpr std::size_t kMostLines = 100;
constexpr std::size_t kMostKinds = 32;
constexpr std::size_t kLongestLine = 512;
constexpr std::size_t kMostBytesRead = 64 << 20;
constexpr const char* kOutOfMemory = "out of memory";

using LinesByKind = std::map<std::string, std::deque<KernelLine>>;

// Empty for a line that nothing needs. Each Xid is a kind of its own.
std::string kind_of(std::string_view text) {
  const auto has = [&](std::string_view words) { return text.find(words) != std::string_view::npos; };
  if (has("NVRM: Xid")) {
    const std::string_view rest = text.substr(std::min(text.find("): "), text.size()));
    return "Xid" + std::string(rest.substr(0, rest.find(',')));
  }
  if (has("SXid (")) return has(", Fatal") ? "fatal SXid" : "";
  if (has("NVRM: ") && (has("fallen off the bus") || has("RmInitAdapter failed"))) return "lost GPU";
  return has("ut of memory: Kill") || has("oom-kill:") ? kOutOfMemory : "";
}

// A record is "PRIORITY,SEQUENCE,MICROSECONDS,FLAGS;TEXT".
void keep_record(std::string_view record, LinesByKind& kept) {
  std::string kind = kind_of(record);
  if (kind.empty()) return;
  const std::size_t end = record.find(';');
  const std::vector<std::string> fields = split(record.substr(0, end), ',');
  if (end == std::string_view::npos || fields.size() < 3) return;
  if (kind != kOutOfMemory && !kept.contains(kind) && kept.size() >= kMostKinds) kind = "other";
  std::deque<KernelLine>& lines = kept[kind];
  lines.push_back({.seconds_since_boot = static_cast<double>(parse_int(fields[2]).value_or(0)) / 1e6,
                   .text = shorten(printable(record.substr(end + 1)), kLongestLine)});
  if (lines.size() > kMostLines) lines.pop_front();
}

}  // namespace

void read_kernel_log(const HostFs& tree, NodeFacts& facts) {
  const Descriptor log = tree.open("/dev/kmsg");
  if (!log) return;
  LinesByKind kept;
  std::array<char, 8192> buffer;
  std::string pending;
  for (std::size_t total = 0; total < kMostBytesRead;) {
    const ssize_t count = ::read(log.get(), buffer.data(), buffer.size());
    if (count < 0 && (errno == EPIPE || errno == EINTR)) continue;  // EPIPE: the ring overtook us
    facts.kernel_log_read = count >= 0 || errno == EAGAIN;
    if (count <= 0) break;
    total += count;
    pending.append(buffer.data(), count);
    for (std::size_t end = 0; (end = pending.find('\n')) != std::string::npos; pending.erase(0, end + 1)) {
      keep_record(std::string_view(pending).substr(0, end), kept);
    }
    if (pending.size() > buffer.size()) pending.clear();
  }
  for (const auto& [kind, lines] : kept) facts.kernel_log.insert(facts.kernel_log.end(), lines.begin(), lines.end());
  std::ranges::stable_sort(facts.kernel_log, {}, &KernelLine::seconds_since_boot);

  // Out-of-memory lines name other people's processes, and no check needs them.
  std::string xids;
  for (const KernelLine& line : facts.kernel_log) {
    if (kind_of(line.text) == kOutOfMemory) continue;
    xids += fmt::format("4,0,{:.0f},-;{}\n", line.seconds_since_boot * 1e6, line.text);
  }
  if (facts.kernel_log_read) tree.record("/dev/kmsg", xids);
}

}  // namespace whichrank::host
