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
#include "lib/probes/sharing.h"

namespace whichrank::probes {
namespace {

// Reads the management library in a thread of its own, beside the driver's start and the probes.
class HealthWatch {
 public:
  HealthWatch(kernels::Runtime& runtime, const Plan& plan, Reporter& reporter)
      : thread_([&, this](const std::stop_token& stop) { watch(runtime, plan, reporter, stop); }) {}

  // Call it once, before we make any context. It knows of nobody if the library does not start in time.
  OtherUsers other_users() {
    std::future<OtherUsers> users = users_.get_future();
    return users.wait_for(2s) == std::future_status::ready ? users.get() : OtherUsers();
  }

 private:
  void watch(kernels::Runtime& runtime, const Plan& plan, Reporter& reporter, const std::stop_token& stop) {
    std::shared_ptr<kernels::Monitor> monitor;
    OtherUsers users;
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
      if (monitor) users = OtherUsers(monitor);
    });
    users_.set_value(users);
    if (!monitor || (!plan.health && !plan.links)) return;
    reporter.step({.task = Task::health}, plan.start_timeout, sample);
    // Not for ever, because a worker that speaks is not taken for stalled.
    const Clock::time_point end = after(plan.burn_in + plan.start_timeout);
    while (plan.burn_in > 0s && !stop.stop_requested() && Clock::now() < end) {
      std::this_thread::sleep_for(500ms);
      reporter.step({.task = Task::health}, plan.start_timeout, sample);
    }
  }

  std::promise<OtherUsers> users_;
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

void note_other_users(std::vector<Gpu>& gpus, const OtherUsers& others, Reporter& reporter) {
  for (const Gpu& gpu : gpus) {
    GpuInfo& info = gpu.info();
    if (info.rocm) note_partition(info);
    info.others_bytes = others.bytes_at_start(info);
    info.mps |= gpu.plan().settings.contains("CUDA_MPS_PIPE_DIRECTORY");
    reporter.gpu(info);
  }
}

// Where the management library has not said, whatever exceeds our own two contexts belongs to others.
void open_gpu(Gpu& gpu, const OtherUsers& others, Reporter& reporter) {
  constexpr std::int64_t kOurMostUse = std::int64_t{2} << 30;
  GpuInfo& info = gpu.info();
  reporter.step({.task = Task::context, .gpu = info.index}, gpu.plan().start_timeout, [&](ProbeStep&) {
    if (others.leave_no_room(info)) throw Failure(Outcome::busy, "they leave too little memory to spare");
    gpu.open();
    const std::int64_t excess = info.total_bytes - static_cast<std::int64_t>(gpu.device().free_bytes()) - kOurMostUse;
    if (excess <= info.others_bytes || info.unified_memory) return;
    info.others_bytes = excess;
    reporter.gpu(info);
  });
}

void note_newcomers(Gpu& gpu, const OtherUsers& others, std::size_t own_processes, Reporter& reporter) {
  GpuInfo& info = gpu.info();
  if (info.others_bytes > 0) return;
  gpu.attempt(reporter, {.task = Task::health}, [&](ProbeStep&) {
    info.others_bytes = others.bytes_now(info, own_processes);
    if (info.others_bytes > 0) reporter.gpu(info);
  });
}

// Kubernetes kills the whole container when one process exceeds its limit, and that would block the pod.
bool fits_memory_limit(const Plan& plan, const std::vector<Gpu>& gpus, Reporter& reporter) {
  constexpr std::size_t kContextMib = 256;  // about 200 were measured on an H200
  const std::size_t needed = kContextMib * gpus.size() * (plan.ipc ? 2 : 1);
  const auto limit = static_cast<std::size_t>(host::memory_limit(host::HostFs("/")) >> 20);
  if (limit >= needed) return true;
  for (const Gpu& gpu : gpus) {
    reporter.step({.task = Task::context, .gpu = gpu.info().index}, plan.start_timeout, [&](ProbeStep&) {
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
  reporter.step({.task = Task::start}, plan.start_timeout, [&](ProbeStep& step) {
    kernels::Runtime& runtime = load_runtime();
    watch.emplace(runtime, plan, reporter);
    std::vector<std::unique_ptr<kernels::Device>> devices = runtime.start();
    if (devices.empty()) throw Failure(Outcome::absent, "the driver lists no GPU");
    step.figures["withheld"] = static_cast<double>(withhold_others_gpus(devices, plan.settings));
    for (auto& device : devices) gpus.emplace_back(std::move(device), plan);
  });
  if (gpus.empty()) return;
  const OtherUsers others = watch->other_users();
  note_other_users(gpus, others, reporter);
  if (!plan.needs_contexts() || !fits_memory_limit(plan, gpus, reporter)) return;

  const auto tests_ipc = [&](const Gpu& gpu) {
    return plan.ipc && !gpu.info().exclusive && !others.leave_no_room(gpu.info());
  };
  std::vector<Channel> channels(gpus.size());
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    if (tests_ipc(gpus[i])) channels[i] = invite_importer(importer, gpus[i].info().index);
  }
  std::atomic<std::size_t> still_need_importer = gpus.size();

  std::atomic<Clock::time_point> burn_in_end = after(plan.burn_in);
  const std::jthread progress = plan.burn_in > 0s ? show_progress(plan.burn_in, gpus.size()) : std::jthread();
  side_by_side(gpus.size(), [&](std::size_t i) {
    Gpu& gpu = gpus[i];
    open_gpu(gpu, others, reporter);
    // First, because the importer needs memory, and would disturb the timed tests.
    if (tests_ipc(gpu)) export_buffers(gpu, channels[i], reporter);
    // The importer ends only after this count, in which memory that it is giving back would look like a stranger's.
    if (plan.memory) note_newcomers(gpu, others, tests_ipc(gpu) ? 2 : 1, reporter);
    if (--still_need_importer == 0) importer = Channel();
    exercise(gpu, burn_in_end, reporter);
    if (plan.link_load) load_link(gpu, reporter);
  });
  // Last, because a broken link can hang a GPU, and once peers are enabled every allocation is mapped into all.
  if ((plan.peer || plan.switch_transfers) && checks::peer_access_enabled(plan.settings))
    copy_between_peers(gpus, reporter);
  if (plan.rdma || plan.switch_transfers) probe_gpudirect(gpus, reporter);
}

}  // namespace whichrank::probes
