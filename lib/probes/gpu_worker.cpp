#include "lib/probes/gpu_worker.h"

#include <fmt/core.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>

#include "lib/checks/traffic.h"
#include "lib/host/node/pod_facts.h"
#include "lib/probes/ipc.h"
#include "lib/probes/local.h"
#include "lib/probes/peer.h"
#include "lib/probes/rdma.h"

namespace whichrank::probes {
namespace {

using UsedBytes = std::map<std::string, std::int64_t>;

// Reads the management library in a thread of its own, beside the driver's start and the probes.
class HealthWatch {
 public:
  HealthWatch(kernels::Runtime& runtime, const Plan& plan, Reporter& reporter)
      : thread_([&, this](const std::stop_token& stop) { watch(runtime, plan, reporter, stop); }) {}

  // What others held before we made any context. Empty if that is not known in time.
  UsedBytes used_before() {
    std::future<UsedBytes> used = used_.get_future();
    return used.wait_for(2s) == std::future_status::ready ? used.get() : UsedBytes();
  }

 private:
  void watch(kernels::Runtime& runtime, const Plan& plan, Reporter& reporter, const std::stop_token& stop) {
    std::unique_ptr<kernels::Monitor> monitor;
    UsedBytes used;
    std::vector<GpuHealth> known;
    const auto sample = [&](ProbeStep&) {
      std::vector<GpuHealth> now = monitor->health();
      // A slowdown under load counts even if it has ended since.
      for (std::size_t i = 0; i < std::min(now.size(), known.size()); ++i) {
        if (now[i].slowdowns.empty()) now[i].slowdowns = known[i].slowdowns;
      }
      known = std::move(now);
      reporter.health(known);
    };
    reporter.step({.task = Task::health}, plan.start_timeout, [&](ProbeStep&) {
      monitor = runtime.monitor();
      if (monitor) used = monitor->used_bytes();
    });
    used_.set_value(used);
    if (!monitor || (!plan.health && !plan.links)) return;
    reporter.step({.task = Task::health}, plan.start_timeout, sample);
    // Not for ever, because a worker that speaks is not taken for stalled.
    const Clock::time_point end = after(plan.burn_in + plan.start_timeout);
    while (plan.burn_in > 0s && !stop.stop_requested() && Clock::now() < end) {
      std::this_thread::sleep_for(500ms);
      reporter.step({.task = Task::health}, plan.start_timeout, sample);
    }
  }

  std::promise<UsedBytes> used_;
  std::jthread thread_;
};

// The runtime gives each compute partition of an MI300 a PCI function number that does not exist.
void note_partition(GpuInfo& info) {
  const std::string card = info.address.substr(0, info.address.rfind('.')) + ".0";
  const std::string mode = host::HostFs("/").text("/sys/bus/pci/devices/" + card + "/current_compute_partition");
  if (!mode.ends_with("PX") || mode == "SPX") return;
  info.partition = true;
  info.address = card;
}

void note_other_users(std::vector<Gpu>& gpus, const UsedBytes& used_before, Reporter& reporter) {
  constexpr std::int64_t kIdleUse = 64 << 20;
  for (const Gpu& gpu : gpus) {
    GpuInfo& info = gpu.info();
    if (info.rocm) note_partition(info);
    const auto known = used_before.find(info.address);
    if (known != used_before.end() && known->second > kIdleUse && !info.partition) info.others_bytes = known->second;
    info.mps |= gpu.plan().settings.contains("CUDA_MPS_PIPE_DIRECTORY");
    reporter.gpu(info);
  }
}

// Where the management library has not said, whatever exceeds our own two contexts belongs to others.
void open_gpu(Gpu& gpu, Reporter& reporter) {
  constexpr std::int64_t kOurMostUse = std::int64_t{2} << 30;
  GpuInfo& info = gpu.info();
  reporter.step({.task = Task::context, .gpu = info.index}, gpu.plan().start_timeout, [&](ProbeStep&) {
    gpu.open();
    const std::int64_t excess = info.total_bytes - static_cast<std::int64_t>(gpu.device().free_bytes()) - kOurMostUse;
    if (excess <= info.others_bytes || info.unified_memory) return;
    info.others_bytes = excess;
    reporter.gpu(info);
  });
}

// Kubernetes kills the whole container when one process exceeds its limit, and that would block the pod.
bool fits_memory_limit(const Plan& plan, std::size_t gpus, Reporter& reporter) {
  constexpr std::size_t kContextMib = 256;  // about 200 were measured on an H200
  const std::size_t needed = kContextMib * gpus * (plan.ipc ? 2 : 1);
  const auto limit = static_cast<std::size_t>(host::memory_limit(host::HostFs("/")) >> 20);
  if (limit >= needed) return true;
  for (std::size_t i = 0; i < gpus; ++i) {
    reporter.step({.task = Task::context, .gpu = static_cast<int>(i)}, plan.start_timeout, [&](ProbeStep&) {
      throw Failure(Outcome::memory_limit,
                    fmt::format("the probes need {} MiB of memory, and the limit is {} MiB", needed, limit));
    });
  }
  return false;
}

std::jthread show_progress(Seconds duration, std::size_t gpus) {
  return std::jthread([=](const std::stop_token& stop) {
    const Clock::time_point start = Clock::now();
    const auto interval = std::clamp<Seconds>(duration / 10, 1s, 60s);
    for (Seconds next{}; !stop.stop_requested() && next < duration; std::this_thread::sleep_for(50ms)) {
      if (since(start) < next) continue;
      std::fputs(fmt::format("burn-in: {:.0f} of {:g} s, on {} GPU{}\n", next.count(), duration.count(), gpus,
                             gpus == 1 ? "" : "s")
                     .c_str(),
                 stderr);
      next += interval;
    }
  });
}

}  // namespace

void probe_gpus(const Plan& plan, Channel& importer, Reporter& reporter) {
  std::vector<Gpu> gpus;
  std::optional<HealthWatch> watch;
  reporter.step({.task = Task::start}, plan.start_timeout, [&](ProbeStep&) {
    kernels::Runtime& runtime = load_runtime();
    watch.emplace(runtime, plan, reporter);
    for (auto& device : runtime.start()) gpus.emplace_back(std::move(device), plan);
    if (gpus.empty()) throw Failure(Outcome::absent, "the driver lists no GPU");
  });
  if (gpus.empty()) return;
  note_other_users(gpus, watch->used_before(), reporter);
  if (!plan.needs_contexts() || !fits_memory_limit(plan, gpus.size(), reporter)) return;

  std::vector<Channel> channels(gpus.size());
  for (std::size_t i = 0; i < gpus.size() && plan.ipc; ++i) {
    if (!gpus[i].info().exclusive) channels[i] = invite_importer(importer, gpus[i].info().index);
  }
  importer = Channel();

  std::atomic<Clock::time_point> burn_in_end = after(plan.burn_in);
  const std::jthread progress = plan.burn_in > 0s ? show_progress(plan.burn_in, gpus.size()) : std::jthread();
  side_by_side(gpus.size(), [&](std::size_t i) {
    Gpu& gpu = gpus[i];
    open_gpu(gpu, reporter);
    // First, because the importer needs memory, and would disturb the timed tests.
    if (plan.ipc && !gpu.info().exclusive) export_buffers(gpu, channels[i], reporter);
    exercise(gpu, burn_in_end, reporter);
    if (plan.link_load) load_link(gpu, reporter);
  });
  // Last, because a broken link can hang a GPU, and once peers are enabled every allocation is mapped into all.
  if ((plan.peer || plan.switch_transfers) && checks::peer_access_enabled(plan.settings))
    copy_between_peers(gpus, reporter);
  if (plan.rdma || plan.switch_transfers) probe_gpudirect(gpus, reporter);
}

}  // namespace whichrank::probes
