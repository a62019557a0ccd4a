#include "lib/probes/ipc.h"

#include <thread>

namespace whichrank::probes {
namespace {

constexpr std::uint64_t kBufferBytes = 2 << 20;

struct Offer {
  bool cumem = false;
  kernels::SharedBuffer buffer;
  Pattern pattern{};
};

void import_on(Gpu& gpu, const Channel& channel, Reporter& reporter) {
  reporter.step({.task = Task::importer_start, .gpu = gpu.info().index}, gpu.plan().start_timeout,
                [&](ProbeStep&) { gpu.open(); });
  Offer offer;
  while (gpu.usable()) {
    const std::optional<Descriptor> descriptor = channel.receive(&offer, sizeof offer);
    if (!descriptor) return;
    offer.buffer.descriptor = descriptor->get();
    gpu.attempt(reporter, {.task = offer.cumem ? Task::import_cumem : Task::import_legacy}, [&](ProbeStep&) {
      gpu.verify({gpu.device().open_shared(offer.buffer), offer.buffer.bytes}, offer.pattern);
      gpu.expect_no_mismatch();
    });
  }
}

}  // namespace

Channel invite_importer(const Channel& importer, int gpu) {
  auto [ours, theirs] = Channel::pair();
  importer.send(&gpu, sizeof gpu, theirs.descriptor());
  return std::move(ours);
}

void export_buffers(Gpu& gpu, const Channel& channel, Reporter& reporter) {
  for (const bool cumem : {true, false}) {
    if (cumem && !gpu.info().cumem) continue;
    gpu.attempt(reporter, {.task = cumem ? Task::export_cumem : Task::export_legacy}, [&](ProbeStep&) {
      const Offer offer{cumem, gpu.device().share(cumem, kBufferBytes), fresh_pattern()};
      gpu.fill({offer.buffer.address, offer.buffer.bytes}, offer.pattern);
      gpu.wait();
      channel.send(&offer, sizeof offer, offer.buffer.descriptor);
    });
  }
  channel.finish(2 * gpu.plan().start_timeout);
}

void import_buffers(const Plan& plan, const Channel& exporter, Reporter& reporter) {
  std::vector<std::unique_ptr<kernels::Device>> devices;
  reporter.step({.task = Task::importer_start}, plan.start_timeout,
                [&](ProbeStep&) { devices = load_runtime().start(); });
  std::vector<std::jthread> threads;
  int index = 0;
  while (std::optional<Descriptor> socket = exporter.receive(&index, sizeof index)) {
    if (static_cast<std::size_t>(index) >= devices.size()) continue;
    threads.emplace_back([&, index, channel = Channel(*std::move(socket))]() mutable {
      Gpu gpu(std::move(devices[index]), plan);
      import_on(gpu, Channel(std::move(channel)), reporter);
    });
  }
}

}  // namespace whichrank::probes
