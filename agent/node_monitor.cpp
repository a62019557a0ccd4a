#include "agent/node_monitor.h"

#include <algorithm>
#include <set>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/checks/gpus.h"
#include "lib/checks/node.h"
#include "lib/checks/rails.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/on_host.h"
#include "lib/host/node/pod_facts.h"

namespace whichrank::agent {
namespace {

constexpr std::size_t kMaxReportedLines = 40;
constexpr std::size_t kLongestReportedLine = 900;
constexpr int kMostReportedAlike = 2;
constexpr Seconds kFactsLifetime = 1s;
constexpr Seconds kGpuUsersInterval = 5s;
constexpr double kGpuUsersCost = 100;  // on a crowded node, finding them takes at most one part in so many of a core
constexpr Seconds kGpuFilesPatience = 0.1s;

std::map<std::string, std::string> gpus_by_file(const std::string& root, const std::vector<PciDevice>& gpus) {
  const host::HostFs tree(root);
  std::map<std::string, std::string> found;
  for (const PciDevice& gpu : gpus) {
    for (const std::string& file : host::device_files_of(tree, gpu)) found[file] = gpu.address;
  }
  return found;
}

bool is_rdma_exclusive(const std::string& root) {
  return trim(host::HostFs(root).text("/sys/module/ib_core/parameters/netns_mode")) == "N";
}

protocol::Hardware hardware_of(const NodeFacts& node) {
  protocol::Hardware hardware{.gpus = std::ssize(checks::node_gpu_devices(node))};
  hardware.passed_through_gpus = std::ranges::count_if(
      node.pci, [](const PciDevice& device) { return device.is_gpu() && device.is_passed_through(); });
  std::set<std::string> cards;
  for (const RdmaPort& port : node.rdma_ports) {
    if (port.down() && !port.management && checks::was_set_up(port)) hardware.dead_ports.push_back(port.name());
    const PciDevice* device = node.find_pci(port.pci_address);
    if (device != nullptr && !device->physical_function.empty()) continue;
    cards.insert(port.device);
    if (port.active()) ++hardware.active_ports;
  }
  hardware.rdma_cards = std::ssize(cards);
  return hardware;
}

// The newest lines. A GPU's line that is nobody's is left out, and one pod's storm of an Xid cannot push out others.
std::vector<protocol::NodeReport::KernelLine> lines_to_report(const NodeFacts& node, GpuOwners& gpu_owners) {
  const std::vector<jobs::FaultOwners> owners = gpu_owners.of_kernel_log(node);
  std::vector<protocol::NodeReport::KernelLine> lines;
  std::map<std::pair<jobs::FaultOwners, std::string>, int> alike;
  for (std::size_t i = node.kernel_log.size(); i-- > 0 && lines.size() < kMaxReportedLines;) {
    const KernelLine& line = node.kernel_log[i];
    const std::string gpu_and_number = line.text.substr(0, line.text.find(','));
    if (jobs::is_gpu_line(line.text) &&
        (owners[i].empty() || ++alike[{owners[i], gpu_and_number}] > kMostReportedAlike))
      continue;
    lines.push_back({.age = Seconds(node.uptime - line.seconds_since_boot),
                     .text = shorten(line.text, kLongestReportedLine),
                     .owners = owners[i]});
  }
  std::ranges::reverse(lines);
  return lines;
}

}  // namespace

NodeFacts NodeMonitor::facts() {
  const std::lock_guard lock(mutex_);
  if (!read_at_ || steady_now() - *read_at_ >= kFactsLifetime) {
    // Outside the host's network some GIDs may be missing, which judges nothing. main() has logged the cause.
    std::ignore = host::run_on_host(root_, host::HostParts::network, [&] { facts_ = host::read_node_facts(root_); });
    read_at_ = steady_now();
  }
  return facts_;
}

std::vector<Finding> NodeMonitor::judge(const NodeFacts& node, SteadyTime now) {
  std::vector<Finding> findings = checks::judge_node(node);
  for (Finding& finding : findings) {
    finding.details = Json::object();
    if (finding.id == "driver") {
      // A new node, or one whose driver is being upgraded, has none for some minutes.
      const bool missing = finding.status == Status::fail;
      driver_missing_since_ = missing ? std::optional(driver_missing_since_.value_or(now)) : std::nullopt;
      if (missing && now - *driver_missing_since_ < driver_grace_) {
        finding = {.id = finding.id, .summary = "Waiting for the driver to load."};
      }
    }
  }
  return findings;
}

void NodeMonitor::observe_gpu_users() {
  if (next_gpu_files_.valid() && next_gpu_files_.wait_for(kGpuFilesPatience) == std::future_status::ready) {
    // A lost GPU's file stays, for the processes that still have it open.
    for (auto& [file, gpu] : next_gpu_files_.get()) gpu_of_file_[file] = std::move(gpu);
  }
  const SteadyTime began = steady_now();
  gpu_owners_.observe(find_gpu_users(gpu_of_file_), began);
  observing_took_ = steady_now() - began;
}

bool NodeMonitor::watch_gpu_users(Seconds time, const std::stop_token& stop) {
  for (const SteadyTime end = steady_now() + time;;) {
    const Seconds pause = std::max(kGpuUsersInterval, kGpuUsersCost * observing_took_);
    const Seconds left = std::max<Seconds>(end - steady_now(), 0s);
    if (!sleep_for(std::min(pause, left), stop)) return false;
    if (left <= pause) return true;
    observe_gpu_users();
  }
}

protocol::NodeReport NodeMonitor::report(const NodeFacts& node, const std::vector<Finding>& findings) {
  // NVIDIA's driver answers for the device files, and a sick one may never do so. So another thread asks.
  if (!next_gpu_files_.valid()) {
    std::vector<PciDevice> gpus;
    for (const PciDevice* gpu : checks::node_gpu_devices(node)) gpus.push_back(*gpu);
    next_gpu_files_ = std::async(std::launch::async, gpus_by_file, root_, std::move(gpus));
  }
  observe_gpu_users();
  protocol::NodeReport report = node_report(node, findings, gpu_owners_);
  if (report.hardware) report.hardware->may_lend_cards = is_rdma_exclusive(root_);
  return report;
}

protocol::NodeReport node_report(const NodeFacts& node, const std::vector<Finding>& findings, GpuOwners& owners) {
  protocol::NodeReport report{
      .findings = findings, .kernel_log = lines_to_report(node, owners), .hardware = hardware_of(node)};
  for (Finding& finding : report.findings) {
    if (finding.id == "gpu-health" && !finding.confirms.empty())
      finding.details[jobs::kOwnersDetail] = owners.of_finding(finding, node);
  }
  return report;
}

}  // namespace whichrank::agent
