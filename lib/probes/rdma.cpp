#include "lib/probes/rdma.h"

#include <sys/resource.h>

#include "lib/checks/finding_builder.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/pod_facts.h"
#include "lib/probes/loopback.h"

namespace whichrank::probes {
namespace {

struct Fabric {
  std::vector<RdmaTarget> targets;
  std::vector<std::string> cards;  // the PCI address of each target
};

Fabric find_targets(const Plan& plan) {
  // As a job's start script may.
  if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_MEMLOCK, &limit);
  }
  const host::HostFs tree("/");
  checks::Inputs inputs;
  host::read_rdma_ports(tree, inputs.node);
  inputs.pod = host::read_pod_facts(tree, inputs.node, plan.settings, false);
  if (checks::uses_rdma(inputs) == checks::Answer::no) return {};

  Fabric fabric;
  const auto pkey_index = static_cast<int>(parse_int(checks::setting(inputs.pod, "NCCL_IB_PKEY")).value_or(0));
  for (const RdmaPort* port : checks::usable_ports(inputs.node, inputs.pod)) {
    const Gid* gid = checks::gid_in_force(*port, inputs.pod);
    if (port->is_efa() || port->iwarp || (port->is_roce() && gid == nullptr)) continue;
    fabric.targets.push_back({.device = port->device,
                              .port = port->number,
                              .gid_index = gid != nullptr ? gid->index : -1,
                              .pkey_index = pkey_index});
    fabric.cards.push_back(port->pci_address);
  }
  return fabric;
}

void write_from_gpu(Gpu& gpu, const RdmaTarget& target, Address& source, Reporter& reporter) {
  constexpr std::uint64_t kWholePages = 2 << 20;  // which dma-buf needs
  for (const Task task : {Task::rdma_peer_memory, Task::rdma_dma_buf}) {
    gpu.attempt(reporter, {.task = task, .port = target.name()}, [&](ProbeStep&) {
      const Pattern pattern = fresh_pattern();
      if (source == 0) source = gpu.device().allocate(kWholePages);
      gpu.fill({source, Loopback::kBytes}, pattern);
      gpu.wait();
      Loopback loopback(target);
      const Descriptor dma_buf(task == Task::rdma_dma_buf ? gpu.device().dma_buf(source, kWholePages) : -1);
      const auto region = dma_buf ? loopback.register_dma_buf(dma_buf.get(), source) : loopback.register_memory(source);
      loopback.transfer(*region, source, pattern, gpu.plan().hang_timeout);
    });
  }
}

}  // namespace

void probe_rdma_ports(const Plan& plan, Reporter& reporter) {
  // One after another, so that the memlock limit need only hold one port's buffers.
  for (const RdmaTarget& target : find_targets(plan).targets) {
    reporter.step({.task = Task::rdma_host, .port = target.name()}, plan.step_timeout(), [&](ProbeStep& step) {
      const Pattern pattern = fresh_pattern();
      std::vector<kernels::Cell> cells(Loopback::kBytes / sizeof(kernels::Cell));
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = pattern.at(i);
      const auto source = reinterpret_cast<Address>(cells.data());
      Loopback loopback(target);
      loopback.transfer(*loopback.register_memory(source), source, pattern, plan.hang_timeout);
      step.figures["bytes"] = Loopback::kBytes;
    });
  }
}

void probe_gpudirect(std::vector<Gpu>& gpus, Reporter& reporter) {
  const Plan& plan = gpus.front().plan();
  const Fabric fabric = find_targets(plan);
  std::vector<std::vector<RdmaTarget>> targets_of(gpus.size());
  for (std::size_t t = 0; t < fabric.targets.size(); ++t) {
    bool paired = false;
    for (std::size_t g = 0; g < gpus.size(); ++g) {
      if (!share_a_switch(gpus[g].info().address, fabric.cards[t])) continue;
      targets_of[g].push_back(fabric.targets[t]);
      paired = true;
    }
    if (!paired && plan.rdma) targets_of[t % gpus.size()].push_back(fabric.targets[t]);
  }
  side_by_side(gpus.size(), [&](std::size_t g) {
    Address source = 0;
    for (const RdmaTarget& target : targets_of[g]) write_from_gpu(gpus[g], target, source, reporter);
  });
}

}  // namespace whichrank::probes
