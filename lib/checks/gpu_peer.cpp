#include <algorithm>
#include <numeric>

#include "lib/checks/gpus.h"
#include "lib/checks/selection.h"
#include "lib/checks/traffic.h"

namespace whichrank::checks {
namespace {

// The groups of GPUs that peer access connects.
std::vector<std::vector<int>> islands_of(const std::vector<GpuInfo>& gpus) {
  std::map<int, int> island;
  for (const GpuInfo& gpu : gpus) island[gpu.index] = gpu.index;
  for (const GpuInfo& gpu : gpus) {
    for (const int peer : gpu.peers) {
      if (!island.contains(peer)) continue;
      const auto [kept, merged] = std::minmax({island[gpu.index], island[peer]});
      for (auto& entry : island) entry.second = entry.second == merged ? kept : entry.second;
    }
  }
  std::map<int, std::vector<int>> members;
  for (const auto& [index, first] : island) members[first].push_back(index);
  std::vector<std::vector<int>> islands;
  islands.reserve(members.size());
  for (auto& entry : members) islands.push_back(std::move(entry.second));
  return islands;
}

std::string islands_text(const std::vector<std::vector<int>>& islands) {
  std::vector<std::string> texts;
  for (const std::vector<int>& island : islands) {
    std::string text;
    for (const int index : island) text += (text.empty() ? "{" : ",") + std::to_string(index);
    texts.push_back(text + "}");
  }
  return listed(texts, 8);
}

// Only pairs that are connected alike should be equally fast.
std::pair<Link, std::size_t> route_of(const Inputs& inputs, const ProbeStep& step) {
  const std::string& from = inputs.probes.find_gpu(step.gpu)->address;
  const std::string& to = inputs.probes.find_gpu(step.peer)->address;
  const Link link = link_between(inputs, from, to);
  const PciDevice* a = inputs.node.find_pci(from);
  const PciDevice* b = inputs.node.find_pci(to);
  return {link, link == Link::direct || a == nullptr || b == nullptr ? 0 : bridges_between(*a, *b).size()};
}

bool is_avoided_by_nccl(const Inputs& inputs, const ProbeStep& step) {
  const PciDevice* from = inputs.node.find_pci(inputs.probes.find_gpu(step.gpu)->address);
  const PciDevice* to = inputs.node.find_pci(inputs.probes.find_gpu(step.peer)->address);
  if (from == nullptr || to == nullptr || link_between(inputs, from->address, to->address) != Link::pcie) return false;
  return !uses_pcie_peer_access(inputs, *from, *to);
}

Problem broken_link(const Inputs& inputs, const ProbeStep& step) {
  const GpuInfo& gpu = *inputs.probes.find_gpu(step.gpu);
  Problem problem = step_problem(inputs, gpu, &step, "a copy to " + gpu_name(inputs, step.peer));
  if (problem.status != Status::fail) return problem;
  problem.cause = "p2p-broken";
  problem.next = fmt::format(
      "{}, and on it check ACS, the IOMMU and the links: `sudo whichrank-preflight --topology` and `{}`. "
      "NCCL_P2P_DISABLE=1 avoids the link, slowly.",
      cordon(inputs), gpu.rocm ? "amd-smi topology" : "nvidia-smi nvlink --errorcounters");
  if (is_shared(*inputs.probes.find_gpu(step.peer)) && step.outcome == Outcome::hung) problem.status = Status::warn;
  if (is_avoided_by_nccl(inputs, step)) {
    problem.status = Status::warn;
    problem.summary += " NCCL will not use that path.";
  }
  return problem;
}

}  // namespace

Finding judge_gpu_peer(const Inputs& inputs, const Thresholds& thresholds) {
  if (auto finding = without_gpus(inputs)) return *finding;
  const std::vector<GpuInfo>& gpus = inputs.probes.gpus;
  if (gpus.size() < 2) return skipped("This job has one GPU.");
  if (!peer_access_enabled(inputs.pod.settings)) return skipped("The job's settings turn peer access off.");
  FindingBuilder builder;
  const std::vector<std::vector<int>> islands = islands_of(gpus);
  builder.details["islands"] = islands;
  builder.details["steps"] = steps_json(inputs, {Task::peer_copy});

  std::vector<const ProbeStep*> copies = inputs.probes.steps_of(Task::peer_copy);
  std::erase_if(copies, [&](const ProbeStep* step) {
    return inputs.probes.find_gpu(step->gpu) == nullptr || inputs.probes.find_gpu(step->peer) == nullptr;
  });
  std::map<std::pair<Link, std::size_t>, std::vector<double>> rates;
  double slowest = 0;
  for (const ProbeStep* step : copies) {
    if (!step->ok()) continue;
    const double rate = step->figure("bytes_per_second");
    rates[route_of(inputs, *step)].push_back(rate);
    slowest = slowest == 0 ? rate : std::min(slowest, rate);
  }
  const bool timed = std::ranges::none_of(gpus, is_shared);
  for (const ProbeStep* step : copies) {
    const double rate = step->figure("bytes_per_second");
    if (!step->ok()) {
      builder.add(broken_link(inputs, *step));
    } else if (const double usual = median(rates[route_of(inputs, *step)]);
               timed && 100 * rate < thresholds.at("min_bandwidth_percent") * usual) {
      builder.add(
          {.status = Status::warn,
           .summary = fmt::format("{} writes to {} at {:.0f} GB/s, where like pairs reach {:.0f}.",
                                  gpu_name(inputs, step->gpu), gpu_name(inputs, step->peer), rate / 1e9, usual / 1e9),
           .next = gpus.front().rocm ? "On the node run `amd-smi topology`"
                                     : "On the node run `nvidia-smi topo -m` and `nvidia-smi nvlink --status`"});
    }
  }
  const std::size_t claimed =
      std::accumulate(gpus.begin(), gpus.end(), std::size_t{0},
                      [](std::size_t sum, const GpuInfo& gpu) { return sum + gpu.peers.size(); });
  if (copies.size() < claimed) {
    builder.add(
        {.status = Status::unknown,
         .summary = fmt::format("{} of {} could not be tried.", claimed - copies.size(), counted(claimed, "peer link")),
         .next = "A GPU dropped out, or had no memory to spare: `whichrank-preflight --output json` lists each step."});
  }
  if (builder.empty() && claimed > 0) builder.rule_out("p2p-broken");
  if (claimed == gpus.size() * (gpus.size() - 1)) builder.rule_out("no-p2p-path");
  const std::string apart =
      islands.size() > 1 ? fmt::format(" The GPUs form {} islands: {}.", islands.size(), islands_text(islands)) : "";
  Finding finding = builder.finish(claimed == 0 ? "No GPU claims access to another."
                                                : fmt::format("Verified {}, the slowest at {:.0f} GB/s.{}",
                                                              counted(claimed, "peer link"), slowest / 1e9, apart));
  if (islands.size() > 1) finding.confirms.emplace_back("no-p2p-path");
  return finding;
}

}  // namespace whichrank::checks
