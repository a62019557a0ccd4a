#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

bool broke(const ProbeStep& step) {
  return step.outcome == Outcome::wrong_data || step.outcome == Outcome::hardware_error ||
         step.outcome == Outcome::hung;
}

Problem memlock_problem(const Inputs& inputs, const ProbeStep& step) {
  return {
      .status = uses_rdma(inputs) == Answer::yes ? Status::fail : Status::warn,
      .summary = fmt::format("RDMA cannot pin memory under a memlock limit of {}: {}.",
                             size_text(static_cast<double>(inputs.pod.memlock_bytes)), step.detail),
      .next =
          "Add the IPC_LOCK capability to the container, or set LimitMEMLOCK=infinity for the node's container runtime "
          "or slurmd; `ulimit -l` shows the limit.",
      .cause = "memlock-limit",
      .fault = Fault::job};
}

Problem host_problem(const Inputs& inputs, const RdmaPort& port, const ProbeStep* step) {
  const std::string look =
      fmt::format("On the node run `ibv_devinfo -d {}` and `sudo dmesg | tail`", shell_word(port.device));
  if (step == nullptr)
    return {
        .status = Status::unknown, .summary = fmt::format("No write was tried through {}.", port.name()), .next = look};
  if (step->outcome == Outcome::memlock) return memlock_problem(inputs, *step);
  const std::string what = fmt::format("A write from {} to itself failed: {}.", port.name(),
                                       step->outcome == Outcome::stalled ? "the driver gave no answer" : step->detail);
  // Some cards and virtual functions cannot reach themselves, so silence counts only beside a like port that can.
  const bool sibling_works = std::ranges::any_of(inputs.node.rdma_ports, [&](const RdmaPort& other) {
    return other.driver == port.driver && other.link_layer == port.link_layer &&
           std::ranges::any_of(inputs.probes.steps_of(Task::rdma_host),
                               [&](const ProbeStep* s) { return s->ok() && s->port == other.name(); });
  });
  const Gid* gid = gid_in_force(port, inputs.pod);
  const bool addressed = gid == nullptr || (!is_link_local(*gid) && is_ours(*gid, inputs.pod));
  const bool is_proven = broke(*step) && (step->outcome != Outcome::hung || (sibling_works && addressed));
  if (is_proven && uses_rdma(inputs) == Answer::yes) return {.status = Status::fail, .summary = what, .next = look};
  if (broke(*step) || step->outcome == Outcome::refused || step->outcome == Outcome::stalled)
    return {.status = Status::warn, .summary = what, .next = look};
  return {.status = Status::unknown,
          .summary = fmt::format("{} could not be tested: {}.", port.name(), step->detail),
          .next = look};
}

bool job_would_go_direct(const Inputs& inputs, const GpuInfo& gpu, const RdmaPort& port) {
  const PciDevice* device = inputs.node.find_pci(gpu.address);
  const PciDevice* card = inputs.node.find_pci(port.pci_address);
  return device != nullptr && card != nullptr && uses_rdma(inputs) == Answer::yes &&
         uses_gpudirect(inputs, *device, *card);
}

// Adds the paths that work to `working`.
void judge_gpudirect(const Inputs& inputs, const Thresholds& thresholds, const RdmaPort& port,
                     std::set<std::string>& working, FindingBuilder& builder) {
  for (const GpuInfo& gpu : inputs.probes.gpus) {
    std::vector<std::string> reasons;
    bool works = false;
    bool faulty = false;
    for (const ProbeStep& step : inputs.probes.steps) {
      if (step.gpu != gpu.index || step.port != port.name()) continue;
      const std::string path = step.task == Task::rdma_dma_buf ? "dma-buf" : "peer memory";
      works |= step.ok();
      faulty |= broke(step);
      if (step.ok()) working.insert(path);
      reasons.push_back(fmt::format("{}: {}", path, step.outcome == Outcome::stalled ? "no answer" : step.detail));
      if (!broke(step)) continue;
      const bool sure = job_would_go_direct(inputs, gpu, port) && !(step.outcome == Outcome::hung && is_shared(gpu));
      builder.add(
          {.status = sure ? Status::fail : Status::warn,
           .summary = fmt::format("A write through {} from the memory of {} failed, by {}: {}.", port.name(),
                                  gpu_name(inputs, gpu.index), path, step.detail),
           .next =
               "Host memory works, so suspect ACS or the IOMMU: on the node run `sudo whichrank-preflight --topology`. "
               "NCCL_NET_GDR_LEVEL=LOC avoids the path, slowly."});
    }
    if (reasons.empty() || works || faulty) continue;
    builder.add(
        {.status = thresholds.at("require_gpudirect") != 0 ? Status::fail : Status::warn,
         .summary = fmt::format("GPUDirect RDMA is not available on {}, so data will cross host memory ({}).",
                                port.name(), join(reasons, "; ")),
         .next =
             gpu.rocm
                 ? "On the node install AMD's DKMS driver (amdgpu-dkms), which provides peer memory."
                 : "On the node run `sudo modprobe nvidia-peermem`, or use NVIDIA's open modules, which have dma-buf.",
         .cause = "peermem-missing"});
  }
}

}  // namespace

Finding judge_rdma_transfer(const Inputs& inputs, const Thresholds& thresholds) {
  if (inputs.pod.captured) return skipped("It needs a live RDMA device.");
  std::vector<const RdmaPort*> ports = ports_in_use(inputs);
  if (ports.empty()) return skipped("This job would use no active RDMA port.");
  std::erase_if(ports, [](const RdmaPort* port) { return port->is_efa() || port->iwarp; });
  if (ports.empty()) return skipped("EFA and iWARP cards do not offer the kind of connection that this test makes.");

  FindingBuilder builder;
  builder.details["steps"] = steps_json(inputs, {Task::rdma_host, Task::rdma_peer_memory, Task::rdma_dma_buf});
  const std::vector<const ProbeStep*> steps = inputs.probes.steps_of(Task::rdma_host);
  std::set<std::string> paths;
  for (const RdmaPort* port : ports) {
    const auto step = std::ranges::find(steps, port->name(), &ProbeStep::port);
    if (step != steps.end() && (*step)->ok()) {
      judge_gpudirect(inputs, thresholds, *port, paths, builder);
    } else {
      builder.add(host_problem(inputs, *port, step == steps.end() ? nullptr : *step));
    }
  }
  if (!paths.empty()) builder.rule_out("peermem-missing");
  builder.details["gpudirect"] = paths;
  return builder.finish(
      fmt::format("Verified a write through {} from host memory{}.", counted(ports.size(), "port"),
                  paths.empty() ? "" : ", and from GPU memory by " + listed({paths.begin(), paths.end()})));
}

}  // namespace whichrank::checks
