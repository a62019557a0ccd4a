#include "lib/probes/peer.h"

#include <algorithm>

namespace whichrank::probes {
namespace {

using kernels::Device;

// Big enough to time, and a small share of any card.
std::uint64_t inbox_bytes(const GpuInfo& gpu) {
  return std::clamp<std::uint64_t>(gpu.total_bytes / 2048 / kSweepGranule, 4, 4096) * kSweepGranule;
}

// The best of several writes counts, because one lasts only about 0.1 ms, and the first also wakes the link.
void write_and_read_back(const Gpu& from, const Gpu& to, Buffer inbox, Pattern pattern, ProbeStep& step) {
  constexpr int kWrites = 4;
  Device& device = from.device();
  device.reach(to.device());
  device.record(0);
  for (int write = 1; write <= kWrites; ++write) {
    from.fill(inbox, write == kWrites ? pattern : Pattern{.seed = pattern.seed, .flip = ~pattern.flip});
    device.record(write);
  }
  from.verify(inbox, pattern);
  from.expect_no_mismatch();
  double best = device.seconds_between(0, 1);
  for (int write = 2; write <= kWrites; ++write) best = std::min(best, device.seconds_between(write - 1, write));
  step.figures["bytes_per_second"] = static_cast<double>(inbox.bytes) / best;
}

bool is_to_be_tried(const Gpu& from, const Gpu& to) {
  if (std::ranges::count(from.info().peers, to.info().index) == 0) return false;
  return from.plan().peer || share_a_switch(from.info().address, to.info().address);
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
      if (!ready[to] || !is_to_be_tried(gpus[from], gpus[to])) return;
      gpus[from].attempt(reporter, {.task = Task::peer_copy, .peer = gpus[to].info().index}, [&](ProbeStep& step) {
        write_and_read_back(gpus[from], gpus[to], inboxes[to], pattern, step);
        written[to] = step;
      });
    });
    // A write that went to the wrong place would still read back right.
    side_by_side(count, [&](std::size_t to) {
      if (!written[to] || !gpus[to].usable()) return;
      reporter.step(*written[to], gpus[to].plan().step_timeout(), [&](ProbeStep&) {
        gpus[to].device().bind();
        gpus[to].verify(inboxes[to], pattern);
        gpus[to].expect_no_mismatch();
      });
    });
  }
}

}  // namespace whichrank::probes
