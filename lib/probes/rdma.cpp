#include "lib/probes/rdma.h"

#include <sys/resource.h>

#include "lib/checks/selection.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/pod_facts.h"
#include "lib/probes/loopback.h"

namespace whichrank::probes {
namespace {

struct Fabric {
  NodeFacts node;
  std::vector<RdmaTarget> targets;
  std::vector<std::string> cards;  // the PCI address of each target
};

Fabric find_targets(const Plan& plan, bool with_pci) {
  // As a job's start script may.
  if (rlimit limit{}; ::getrlimit(RLIMIT_MEMLOCK, &limit) == 0) {
    limit.rlim_cur = limit.rlim_max;
    ::setrlimit(RLIMIT_MEMLOCK, &limit);
  }
  const host::HostFs tree("/");
  Fabric fabric;
  host::read_rdma_ports(tree, fabric.node);
  const PodFacts pod = host::read_pod_facts(tree, fabric.node, plan.settings, false);
  for (const RdmaPort* port : checks::usable_ports(fabric.node, pod)) {
    const Gid* gid = checks::gid_in_force(*port, pod);
    if (port->is_efa() || port->iwarp || (port->is_roce() && gid == nullptr)) continue;
    fabric.targets.push_back({port->device, port->number, gid != nullptr ? gid->index : -1});
    fabric.cards.push_back(port->pci_address);
  }
  if (with_pci && !fabric.targets.empty()) host::read_pci(tree, fabric.node);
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
      loopback.transfer(*region, source, pattern, gpu.plan().hang_seconds);
    });
  }
}

}  // namespace

void probe_rdma_ports(const Plan& plan, Reporter& reporter) {
  // One after another, so that the memlock limit need only hold one port's buffers.
  for (const RdmaTarget& target : find_targets(plan, false).targets) {
    reporter.step({.task = Task::rdma_host, .port = target.name()}, plan.step_seconds(), [&](ProbeStep& step) {
      const Pattern pattern = fresh_pattern();
      std::vector<kernels::Cell> cells(Loopback::kBytes / sizeof(kernels::Cell));
      for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = pattern.at(i);
      const auto source = reinterpret_cast<Address>(cells.data());
      Loopback loopback(target);
      loopback.transfer(*loopback.register_memory(source), source, pattern, plan.hang_seconds);
      step.figures["bytes"] = Loopback::kBytes;
    });
  }
}

void probe_gpudirect(std::vector<Gpu>& gpus, Reporter& reporter) {
  const Fabric fabric = find_targets(gpus.front().plan(), true);
  std::vector<std::vector<RdmaTarget>> targets_of(gpus.size());
  for (std::size_t t = 0; t < fabric.targets.size(); ++t) {
    const PciDevice* card = fabric.node.find_pci(fabric.cards[t]);
    bool paired = false;
    for (std::size_t g = 0; g < gpus.size() && card != nullptr; ++g) {
      const PciDevice* gpu = fabric.node.find_pci(gpus[g].info().address);
      if (gpu == nullptr || checks::bridges_between(*gpu, *card).empty()) continue;
      targets_of[g].push_back(fabric.targets[t]);
      paired = true;
    }
    if (!paired) targets_of[t % gpus.size()].push_back(fabric.targets[t]);
  }
  side_by_side(gpus.size(), [&](std::size_t g) {
    Address source = 0;
    for (const RdmaTarget& target : targets_of[g]) write_from_gpu(gpus[g], target, source, reporter);
  });
}

}  // namespace whichrank::probes
