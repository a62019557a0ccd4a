#include "preflight/probes.h"

#include <cstdlib>

#include "lib/host/node/pod_facts.h"
#include "lib/probes/gpu_worker.h"
#include "lib/probes/ipc.h"
#include "lib/probes/rdma.h"

namespace whichrank::preflight {
namespace {

probes::Plan plan_for(const Options& options) {
  const checks::Thresholds memory = options.config_of("gpu-memory").thresholds;
  // So that `acs` gives one verdict at every level.
  const bool is_quick = options.config.level == checks::Level::quick && options.only.empty();
  return {.ipc = options.runs("gpu-ipc"),
          .compute = options.runs("gpu-compute"),
          .memory = options.runs("gpu-memory"),
          .health = options.runs("gpu-health"),
          .links = options.runs("acs"),
          .link_load = options.runs("pcie-link"),
          .peer = options.runs("gpu-peer"),
          .rdma = options.runs("rdma-transfer") && ::access("/dev/infiniband", F_OK) == 0,
          .switch_transfers = is_quick && options.runs("acs"),
          .most_memory_bytes =
              memory.contains("max_gib") ? static_cast<std::uint64_t>(memory.at("max_gib") * (1 << 30)) : 0,
          .burn_in = options.config.level == checks::Level::burn_in ? options.config.burn_in : 0s,
          .hang_timeout = options.config.hang_timeout,
          .start_timeout = options.config.start_timeout,
          .settings = host::read_settings(environment("WHICHRANK_DECLARED"))};
}

// The runtimes must see what the job's will, and do no more at start-up than our probes need.
void prepare_environment(const probes::Plan& plan) {
  for (const auto& [name, value] : plan.settings) ::setenv(name.c_str(), value.c_str(), 1);
  ::setenv("CUDA_DEVICE_MAX_CONNECTIONS", "1", 1);
  ::setenv("CUDA_MODULE_LOADING", "LAZY", 1);
  ::setenv("CUDA_CACHE_DISABLE", "1", 1);
  // It would turn a kernel that hangs into a call that does.
  ::unsetenv("CUDA_LAUNCH_BLOCKING");
}

}  // namespace

probes::Workers start_probes(const Options& options) {
  const probes::Plan plan = plan_for(options);
  probes::Workers workers(2 * plan.start_timeout + plan.step_timeout());
  if (plan.rdma)
    workers.start(Task::rdma_host, [&](probes::Reporter& reporter) { probes::probe_rdma_ports(plan, reporter); });
  if (!plan.needs_contexts() && !plan.health && !options.runs("driver") && !options.runs("gpu-allocation") &&
      !plan.links)
    return workers;

  auto [exporting, importing] = probes::Channel::pair();
  workers.start(Task::start, [&, &exporting = exporting, &importing = importing](probes::Reporter& reporter) {
    importing = probes::Channel();
    prepare_environment(plan);
    probes::probe_gpus(plan, exporting, reporter);
  });
  exporting = probes::Channel();
  if (plan.ipc) {
    workers.start(Task::importer_start, [&, &importing = importing](probes::Reporter& reporter) {
      prepare_environment(plan);
      probes::import_buffers(plan, importing, reporter);
    });
  }
  return workers;
}

Seconds longest_run(const Config& config) {
  return 5 * config.start_timeout + 20 * config.hang_timeout + 150s +
         (config.level == checks::Level::burn_in ? config.burn_in : 0s);
}

}  // namespace whichrank::preflight
