#include "lib/probes/local.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/checks/gpus.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/node/node_facts.h"

namespace whichrank::probes {
namespace {

using namespace kernels;

constexpr std::uint64_t kMiB = 1 << 20;
constexpr std::uint64_t kGiB = 1 << 30;

Answers work_out_answers() {
  Answers answers{};
  for (unsigned thread = 0; thread < kBlockThreads; ++thread) {
    answers.of_thread[kInteger][thread] = integer_chain(thread);
    answers.of_thread[kFloat32][thread] = float32_chain(thread);
    answers.of_thread[kFloat64][thread] = float64_chain(thread);
    answers.of_thread[kSharedMemory][thread] = shared_chain(thread, mix);
  }
  // Each tile of A meets each tile of B equally often, so the sum of products is a product of sums.
  static_assert(kTensorSteps % (kTiles * kTiles) == 0);
  constexpr unsigned kMeetings = kTensorSteps / (kTiles * kTiles);
  const auto sum = [](unsigned matrix, unsigned row, unsigned column) {
    float total = 0;
    for (unsigned tile = 0; tile < kTiles; ++tile) total += tile_value(matrix, tile, row, column);
    return total;
  };
  for (unsigned i = 0; i < kTile * kTile; ++i) {
    for (unsigned k = 0; k < kTile; ++k) answers.product[i] += kMeetings * sum(0, i / kTile, k) * sum(1, k, i % kTile);
  }
  return answers;
}

void judge_units(const Gpu& gpu, const std::vector<UnitResult>& units, ProbeStep& step) {
  constexpr std::array<const char*, kCircuits> kNames = {"integer", "FP32", "FP64", "shared memory", "tensor"};
  std::vector<std::string> wrong_units;
  unsigned tested = 0;
  unsigned wrong = 0;
  for (std::size_t unit = 0; unit < units.size(); ++unit) {
    if (units[unit].wrong != 0) wrong_units.push_back(std::to_string(unit));
    tested |= units[unit].tested;
    wrong |= units[unit].wrong;
  }
  step.figures["units_seen"] =
      static_cast<double>(std::ranges::count_if(units, [](UnitResult unit) { return unit.tested != 0; }));
  step.figures["units_wrong"] = static_cast<double>(wrong_units.size());
  step.figures["tensor"] = tested >> kTensor & 1U;
  if (tested == 0) throw Failure(Outcome::refused, "the kernel left no result");
  if (wrong == 0) return;
  std::vector<std::string> circuits;
  for (unsigned circuit = 0; circuit < kCircuits; ++circuit) {
    if ((wrong >> circuit & 1U) != 0) circuits.emplace_back(kNames[circuit]);
  }
  throw Failure(Outcome::wrong_data, fmt::format("wrong {} results from {} {}", checks::listed(circuits, kCircuits),
                                                 gpu.info().rocm ? "CU" : "SM", checks::listed(wrong_units)));
}

// `workspace` holds the answers, then the units' results.
void test_compute(const Gpu& gpu, Address& workspace, unsigned rounds, ProbeStep& step) {
  constexpr int kLaunches = 3;
  constexpr unsigned kBlocksPerUnit = 8;  // enough that every unit gets some
  Device& device = gpu.device();
  std::vector<UnitResult> units(kMostUnits);
  const std::size_t result_bytes = units.size() * sizeof(UnitResult);
  if (workspace == 0) workspace = device.allocate(sizeof(Answers) + result_bytes);
  ComputeArguments arguments{workspace, workspace + sizeof(Answers), rounds, 0};
  device.upload(arguments.answers, &known_answers(), sizeof(Answers));
  device.upload(arguments.units, units.data(), result_bytes);
  device.record(0);
  for (int launch = 1; launch <= kLaunches; ++launch) {
    device.launch(Kernel::compute, gpu.info().units * kBlocksPerUnit, &arguments);
    device.record(launch);
  }
  gpu.wait();
  device.download(units.data(), arguments.units, result_bytes);
  // The best time, because the first launch may find the clocks still low.
  double best = device.seconds_between(0, 1);
  for (int launch = 2; launch <= kLaunches; ++launch) best = std::min(best, device.seconds_between(launch - 1, launch));
  step.figures["kernel_seconds"] = best / rounds;
  judge_units(gpu, units, step);
}

// Memory that others may be about to ask for is not ours to take, even for a moment.
bool must_share(const GpuInfo& gpu) { return checks::is_shared(gpu) || gpu.unified_memory; }

bool takes_all(const Gpu& gpu) { return !must_share(gpu.info()) && gpu.plan().most_memory_bytes == 0; }

// All that is free and ours to take, less `left_over` bytes.
Buffer take_memory(const Gpu& gpu, std::uint64_t left_over) {
  constexpr std::uint64_t kPage = 2 * kMiB;
  constexpr std::uint64_t kMostIfShared = 256 * kMiB;
  const std::uint64_t free = gpu.device().free_bytes();
  std::uint64_t wanted =
      must_share(gpu.info()) ? std::min(kMostIfShared, free / 8) : free - std::min(left_over, free / 8);
  if (gpu.plan().most_memory_bytes > 0) wanted = std::min(wanted, std::max(gpu.plan().most_memory_bytes, kPage));
  // The driver needs some of what it calls free, for page tables.
  for (std::uint64_t spare = wanted == free ? 2 * kPage : 0; spare + kPage <= wanted;
       spare = std::max(4 * spare, kPage)) {
    const std::uint64_t bytes = (wanted - spare) / kPage * kPage;
    try {
      return {.address = gpu.device().allocate(bytes), .bytes = bytes};
    } catch (const Failure& failure) {
      if (failure.outcome != Outcome::busy) throw;
    }
  }
  throw Failure(Outcome::busy, "too little memory is free");
}

// Leaves events 0 to 4 around its four passes.
void sweep_both_ways(const Gpu& gpu, Buffer buffer) {
  Device& device = gpu.device();
  Pattern pattern = fresh_pattern();
  device.record(0);
  for (int event = 1; event < 5; event += 2) {
    gpu.fill(buffer, pattern);
    device.record(event);
    gpu.verify(buffer, pattern);
    device.record(event + 1);
    pattern.flip = ~pattern.flip;
  }
  gpu.expect_no_mismatch();
}

void test_memory(const Gpu& gpu, std::vector<Buffer>& buffers, ProbeStep& step) {
  Device& device = gpu.device();
  // While the driver is still wiping what the last process freed, asking for the very last pages costs 90 ms more.
  if (buffers.empty()) buffers.push_back(take_memory(gpu, kGiB));
  const auto bytes = static_cast<double>(buffers.front().bytes);
  step.figures["bytes"] = bytes;
  sweep_both_ways(gpu, buffers.front());
  step.figures["bytes_per_second"] = 4 * bytes / device.seconds_between(0, 4);
  step.figures["write_bytes_per_second"] = bytes / device.seconds_between(2, 3);
  step.figures["read_bytes_per_second"] = bytes / device.seconds_between(3, 4);

  // The rest, with what the importer's context held until it ended.
  constexpr std::uint64_t kSmallestRest = 64 * kMiB;
  if (buffers.size() == 1 && takes_all(gpu) && device.free_bytes() > kSmallestRest) {
    try {
      buffers.push_back(take_memory(gpu, 0));
    } catch (const Failure& failure) {
      if (failure.outcome != Outcome::busy) throw;
    }
  }
  if (buffers.size() == 1) return;
  sweep_both_ways(gpu, buffers.back());
  step.figures["bytes"] += static_cast<double>(buffers.back().bytes);
}

}  // namespace

const Answers& known_answers() {
  static const Answers answers = work_out_answers();
  return answers;
}

void exercise(Gpu& gpu, std::atomic<Clock::time_point>& burn_in_end, Reporter& reporter) {
  const Plan& plan = gpu.plan();
  const unsigned compute_rounds = plan.burn_in > 0s ? 256 : 8;
  Address workspace = 0;
  std::vector<Buffer> buffers;
  bool well = true;
  bool last = !plan.compute && !plan.memory;
  for (int pass = 1; well && !last; ++pass) {
    last = Clock::now() >= burn_in_end.load();
    if (plan.compute) {
      well &= gpu.attempt(reporter, {.task = Task::compute, .figures = {{"passes", pass}}},
                          [&](ProbeStep& step) { test_compute(gpu, workspace, compute_rounds, step); });
    }
    if (plan.memory) {
      well &= gpu.attempt(reporter, {.task = Task::memory, .figures = {{"passes", pass}}},
                          [&](ProbeStep& step) { test_memory(gpu, buffers, step); });
    }
  }
  if (gpu.faulty()) burn_in_end = Clock::now();

  // Freeing the large buffer takes 0.1 s, which only peer access needs, since it maps every buffer into the peers.
  // The other probes make do with the small one. Should this call fail, so will theirs, and they will say so.
  if (buffers.size() > 1 && gpu.info().peers.empty()) buffers.erase(buffers.begin());
  try {
    for (const Buffer& buffer : buffers) {
      if (gpu.usable()) gpu.device().release(buffer.address);
    }
  } catch (const Failure&) {
    return;
  }
}

void load_link(Gpu& gpu, Reporter& reporter) {
  constexpr auto kLongestLoad = 100ms;
  gpu.attempt(reporter, {.task = Task::link_load}, [&](ProbeStep& step) {
    const host::HostFs tree("/");
    PciLink link = host::read_pci_link(tree, gpu.info().address);
    if (link.speed < 0) throw Failure(Outcome::unsupported, "sysfs gives no link speed");
    const std::string port = host::last_part(tree.resolve("/sys/bus/pci/devices/" + gpu.info().address + "/.."));
    const double port_speed = host::read_pci_link(tree, port).max_speed;
    const double full_speed = port_speed > 0 ? std::min(link.max_speed, port_speed) : link.max_speed;

    // Usually the other tests have woken the link already.
    Buffer on_host;
    for (const auto end = after(kLongestLoad); link.speed < full_speed && Clock::now() < end;) {
      if (on_host.bytes == 0) on_host = {gpu.device().allocate_on_host(4 * kMiB), 4 * kMiB};
      for (int i = 0; i < 16; ++i) gpu.fill(on_host, fresh_pattern());
      link.speed = std::max(link.speed, host::read_pci_link(tree, gpu.info().address).speed);
      gpu.wait();
    }
    step.figures["speed"] = link.speed;
  });
}

}  // namespace whichrank::probes
