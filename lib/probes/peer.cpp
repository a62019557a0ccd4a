#include "lib/probes/peer.h"

#include <algorithm>

namespace whichrank::probes {
namespace {

// Big enough to time, and a small share of any card.
std::uint64_t inbox_bytes(const GpuInfo& gpu) {
  return std::clamp<std::uint64_t>(gpu.total_bytes / 2048 / kSweepGranule, 4, 4096) * kSweepGranule;
}

void write_and_read_back(const Gpu& from, const Gpu& to, Buffer inbox, Pattern pattern, ProbeStep& step) {
  from.device().reach(to.device());
  from.fill(inbox, {pattern.seed, ~pattern.flip});  // wakes the link, which the timed write should not pay for
  from.device().record(0);
  from.fill(inbox, pattern);
  from.device().record(1);
  from.verify(inbox, pattern);
  from.expect_no_mismatch();
  step.figures["bytes_per_second"] = static_cast<double>(inbox.bytes) / from.device().seconds_between(0, 1);
}

}  // namespace

void copy_between_peers(std::vector<Gpu>& gpus, Reporter& reporter) {
  const std::size_t count = gpus.size();
  std::vector<Buffer> inboxes(count);
  side_by_side(count, [&](std::size_t i) {
    if (gpus[i].info().peers.empty()) return;
    gpus[i].attempt(reporter, {.task = Task::peer_copy}, [&](ProbeStep&) {
      inboxes[i] = {gpus[i].device().allocate(inbox_bytes(gpus[i].info())), inbox_bytes(gpus[i].info())};
    });
  });

  // In each round every GPU writes to one other, so all pairs take count - 1 rounds and no two share an inbox.
  for (std::size_t distance = 1; distance < count; ++distance) {
    std::vector<std::optional<ProbeStep>> written(count);
    std::vector<bool> ready(count);
    for (std::size_t i = 0; i < count; ++i) ready[i] = gpus[i].usable() && inboxes[i].bytes > 0;
    const Pattern pattern = fresh_pattern();
    side_by_side(count, [&](std::size_t from) {
      const std::size_t to = (from + distance) % count;
      if (!ready[to] || std::ranges::count(gpus[from].info().peers, to) == 0) return;
      gpus[from].attempt(reporter, {.task = Task::peer_copy, .peer = static_cast<int>(to)}, [&](ProbeStep& step) {
        write_and_read_back(gpus[from], gpus[to], inboxes[to], pattern, step);
        written[to] = step;
      });
    });
    // A write that went to the wrong place would still read back right.
    side_by_side(count, [&](std::size_t to) {
      if (!written[to] || !gpus[to].usable()) return;
      reporter.step(*written[to], gpus[to].plan().step_seconds(), [&](ProbeStep&) {
        gpus[to].device().bind();
        gpus[to].verify(inboxes[to], pattern);
        gpus[to].expect_no_mismatch();
      });
    });
  }
}

}  // namespace whichrank::probes
