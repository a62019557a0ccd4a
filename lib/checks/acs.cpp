#include <algorithm>
#include <set>

#include "lib/checks/gpus.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

constexpr int kTranslationBlocking = 0x02;
constexpr int kDirectTranslated = 0x40;

// Two of the job's devices under one switch.
struct Path {
  const PciDevice* gpu;
  const PciDevice* other;
  std::string port;  // if the other is a network card
  std::vector<std::string> bridges;

  std::string name() const {
    return fmt::format("GPU {} and {}", gpu->address, port.empty() ? "GPU " + other->address : port);
  }
};

// Both ways of registering the GPU's memory were tried, and refused. NCCL then goes through host memory.
bool gpudirect_was_refused(const Inputs& inputs, const PciDevice& gpu, const RdmaPort& port) {
  const auto was_refused = [&](Task task) {
    return std::ranges::any_of(inputs.probes.steps_of(task), [&](const ProbeStep* step) {
      const GpuInfo* source = inputs.probes.find_gpu(step->gpu);
      const bool on_path = source != nullptr && source->address == gpu.address && step->port == port.name();
      return on_path && (step->outcome == Outcome::refused || step->outcome == Outcome::unsupported);
    });
  };
  return was_refused(Task::rdma_peer_memory) && was_refused(Task::rdma_dma_buf);
}

std::vector<Path> paths_of(const Inputs& inputs, const std::vector<const PciDevice*>& gpus) {
  std::vector<Path> paths;
  const auto add = [&](const PciDevice* gpu, const PciDevice* other, const std::string& port) {
    Path path{.gpu = gpu, .other = other, .port = port, .bridges = bridges_between(*gpu, *other)};
    if (!path.bridges.empty()) paths.push_back(std::move(path));
  };
  const Rails rails(inputs.node);
  const Ports ports = ports_in_use(inputs);
  for (std::size_t i = 0; i < gpus.size(); ++i) {
    for (std::size_t j = i + 1; j < gpus.size(); ++j) {
      if (uses_pcie_peer_access(inputs, *gpus[i], *gpus[j])) add(gpus[i], gpus[j], "");
    }
    for (const RdmaPort* port : rails.best({gpus[i]}, ports)) {
      const PciDevice* card = inputs.node.find_pci(port->pci_address);
      if (card == nullptr || !uses_gpudirect(inputs, *gpus[i], *card)) continue;
      if (!gpudirect_was_refused(inputs, *gpus[i], *port)) add(gpus[i], card, port->name());
    }
  }
  return paths;
}

// Whether every transfer that was tried over the path arrived intact; nothing if none was tried.
std::optional<bool> transfer_verdict(const Inputs& inputs, const Path& path) {
  const auto address = [&](int index) {
    const GpuInfo* gpu = inputs.probes.find_gpu(index);
    return gpu != nullptr ? gpu->address : "";
  };
  std::optional<bool> verdict;
  for (const ProbeStep& step : inputs.probes.steps) {
    if (inputs.probes.find_gpu(step.gpu) == nullptr) continue;
    const bool on_path = path.port.empty()
                             ? step.task == Task::peer_copy && std::set{address(step.gpu), address(step.peer)} ==
                                                                   std::set{path.gpu->address, path.other->address}
                             : step.port == path.port && address(step.gpu) == path.gpu->address;
    const bool broke = step.outcome == Outcome::wrong_data || step.outcome == Outcome::hardware_error ||
                       (step.outcome == Outcome::hung && !is_shared(*inputs.probes.find_gpu(step.gpu)));
    if (on_path && (step.ok() || broke)) verdict = verdict.value_or(true) && step.ok();
  }
  return verdict;
}

bool goes_direct_by_ats(const Path& path, const PciDevice& bridge) {
  const bool translated = path.other->ats_enabled && (!path.port.empty() || path.gpu->ats_enabled);
  return translated && (bridge.acs_control & (kDirectTranslated | kTranslationBlocking)) == kDirectTranslated;
}

// Paths with the same verdict, told as one.
struct Group {
  std::vector<std::string> paths;
  std::set<std::string> bridges;

  void add(const Path& path, const std::string& bridge) {
    if (paths.empty() || paths.back() != path.name()) paths.push_back(path.name());
    bridges.insert(bridge);
  }
};

Problem redirect_problem(const Inputs& inputs, const Group& group, Status status, const std::string& remark) {
  std::vector<std::string> words;
  std::vector<std::string> targets;
  for (const std::string& address : group.bridges) {
    words.push_back(fmt::format("{} (0x{:04x})", address, inputs.node.find_pci(address)->acs_control));
    targets.push_back(shell_word(address));
  }
  const std::string command =
      targets.size() == 1 ? fmt::format("setpci -s {} ECAP_ACS+0x6.w=0000", targets.front())
                          : fmt::format("for b in {}; do setpci -s $b ECAP_ACS+0x6.w=0000; done", join(targets, " "));
  const std::size_t more = group.paths.size() - 1;
  return {
      .status = status,
      .summary = fmt::format("ACS on {} redirects traffic between {}{} through the CPU.{}", listed(words, 3),
                             group.paths.front(), more > 0 ? ", and " + counted(more, "more pair") + "," : "", remark),
      .next =
          fmt::format("Turn ACS off in the node's firmware, which weakens isolation between devices. Until the next "
                      "boot, as root: `{}`",
                      command),
      .cause = "acs-enabled"};
}

Problem unreadable(const std::string& what, const std::string& address) {
  return {.status = Status::unknown,
          .summary = fmt::format("The ACS settings of {} could not be read: that takes CAP_SYS_ADMIN.", what),
          .next = fmt::format("Install the whichrank node agent, or on the node run `sudo setpci -s {} ECAP_ACS+0x6.w`",
                              shell_word(address))};
}

void judge_paths(const Inputs& inputs, const std::vector<Path>& paths, FindingBuilder& builder) {
  Group broken;
  Group slowed;
  Group doubtful;
  Group unseen;
  std::size_t excused = 0;
  for (const Path& path : paths) {
    const Link link = path.port.empty() ? link_between(inputs, path.gpu->address, path.other->address) : Link::pcie;
    if (link == Link::direct) continue;
    const std::optional<bool> transfer = transfer_verdict(inputs, path);
    for (const std::string& address : path.bridges) {
      const PciDevice* bridge = inputs.node.find_pci(address);
      const bool seen = bridge != nullptr && bridge->config_read;
      if (seen && (!bridge->redirects() || goes_direct_by_ats(path, *bridge))) continue;
      const bool arrived = transfer.value_or(false);
      if (arrived) ++excused;
      if (!seen) {
        if (!arrived) unseen.add(path, address);
      } else if (link != Link::pcie && (arrived || !transfer.has_value())) {
        if (!arrived) doubtful.add(path, address);
      } else if (arrived) {
        slowed.add(path, address);
      } else {
        broken.add(path, address);
      }
    }
  }
  if (!broken.paths.empty()) {
    const bool may_be_others = inputs.probes.gpus.empty() && !inputs.pod.captured && sees_others_gpus(inputs);
    builder.add(may_be_others ? redirect_problem(inputs, broken, Status::warn, " Those may be other pods' GPUs.")
                              : redirect_problem(inputs, broken, Status::fail, ""));
  }
  if (!slowed.paths.empty()) {
    builder.add(
        redirect_problem(inputs, slowed, Status::warn, " Verified transfers arrived, but that route is slower."));
  }
  if (!doubtful.paths.empty()) {
    Problem problem = redirect_problem(inputs, doubtful, Status::warn,
                                       " That is harmless if they use NVLink or xGMI, which is not known.");
    problem.cause.clear();
    builder.add(std::move(problem));
  }
  if (!unseen.paths.empty()) {
    builder.add(
        unreadable(counted(unseen.bridges.size(), "bridge") + " between the job's devices", *unseen.bridges.begin()));
  }
  if (excused > 0) builder.details["settled_by_transfer"] = true;
  // Across the root complex, and with devices that we did not pair, ACS may still matter.
  const bool all_clear = std::ranges::all_of(inputs.node.pci, [](const PciDevice& device) {
    return !device.is_bridge() || (device.config_read && (!device.redirects() || device.bridges.empty()));
  });
  if (builder.empty() && all_clear) builder.rule_out("acs-enabled");
}

}  // namespace

Finding judge_acs(const Inputs& inputs, const Thresholds& /*thresholds*/) {
  const NodeFacts& node = inputs.node;
  FindingBuilder builder;
  std::vector<std::string> unread;
  builder.details["acs_control"] = Json::object();
  for (const PciDevice& device : node.pci) {
    if (device.acs_control >= 0)
      builder.details["acs_control"][device.address] = fmt::format("{:04x}", device.acs_control);
    if (device.is_bridge() && !device.config_read) unread.push_back(device.address);
  }
  if (!unread.empty()) builder.details["unread"] = unread;

  const std::vector<const PciDevice*> gpus = job_gpu_devices(inputs);
  const auto unidentified =
      std::ranges::find_if(node.pci, [](const PciDevice& device) { return device.class_code < 0; });
  if (!node.pci_read || gpus.size() < job_gpus(inputs).size() || (gpus.empty() && unidentified != node.pci.end())) {
    builder.add({.status = Status::unknown,
                 .summary = "The PCI devices could not be read from sysfs.",
                 .next = "See that `ls /sys/bus/pci/devices` lists them here."});
    return builder.finish("");
  }
  if (node.virtual_machine && (!gpus.empty() || std::ranges::any_of(node.pci, &PciDevice::is_bridge))) {
    builder.add(
        {.status = Status::unknown,
         .summary = "This is a virtual machine, which cannot see the ACS settings of its host's switches.",
         .next = "If GPUDirect is slow or fails, ask the provider whether ATS is enabled on the network cards."});
    return builder.finish("");
  }
  if (gpus.empty()) {
    if (!unread.empty()) builder.add(unreadable(counted(unread.size(), "bridge"), unread.front()));
    Finding finding = builder.finish("This job has no GPU.");
    if (builder.empty()) finding.status = Status::skip;
    return finding;
  }

  const std::vector<Path> paths = paths_of(inputs, gpus);
  judge_paths(inputs, paths, builder);
  if (paths.empty()) return builder.finish("The job sends nothing from one device to another through a PCIe switch.");
  if (builder.details.contains("settled_by_transfer")) {
    return builder.finish("ACS is on or could not be read, but verified transfers crossed those switches.");
  }
  return builder.finish(
      fmt::format("ACS redirects nothing that the job sends through a switch ({}).", counted(paths.size(), "pair")));
}

}  // namespace whichrank::checks
