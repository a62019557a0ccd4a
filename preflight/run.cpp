#include "preflight/run.h"

#include <fmt/core.h>
#include <sys/ioctl.h>

#include <chrono>
#include <cstdio>
#include <future>
#include <thread>

#include "lib/base/daemon.h"
#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/host/logs/pipe_folder.h"
#include "lib/host/node/capture.h"
#include "lib/host/node/node_facts.h"
#include "lib/host/node/pod_facts.h"
#include "lib/model/names.h"
#include "preflight/agent_facts.h"
#include "preflight/cluster_link.h"
#include "preflight/fabric_probe.h"
#include "preflight/peers_file.h"
#include "preflight/probes.h"
#include "preflight/report.h"
#include "preflight/topology.h"

namespace whichrank::preflight {
namespace {

using Clock = std::chrono::steady_clock;

constexpr std::size_t kLongestLogLine = 600;
constexpr Seconds kLongestFabricTest = 120s;
constexpr const char* kSettingsFile = "/settings.txt";

void log_error(const Error& error) { log(shorten(printable(error.message), kLongestLogLine)); }

std::size_t terminal_width() {
  winsize size{};
  return ::ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : std::size_t{1} << 16;
}

Result<> print(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) < 0 || std::fflush(stdout) != 0) return system_error("write", "standard output");
  return {};
}

// A copy that cannot be written must neither block a healthy pod nor free a blocked one.
void publish(const Options& options, const PreflightReport& report) {
  Json json = to_json(report);
  if (!options.notes.empty()) json["notes"] = options.notes;
  std::string table = as_table(report, wants_colour(), terminal_width());
  for (const std::string& note : options.notes) table += "Note: " + note + "\n";
  const auto check = [](const Result<>& result) {
    if (!result) log_error(result.error());
  };
  if (!options.termination_log.empty()) check(write_file(options.termination_log, as_termination_message(report)));
  if (!options.report_file.empty()) check(write_file(options.report_file, dump_json(json) + "\n"));
  check(print(options.json ? dump_json(json, 2) + "\n" : table));
}

struct Gathered {
  checks::Inputs inputs;
  std::vector<std::string> demoted;
  std::vector<protocol::Responder> responders;
  host::Recording recording;
};

Gathered gather(const Options& options, host::HostFs tree, std::optional<PeerGroup> listed_peers,
                ClusterLink& cluster) {
  const bool captured = !options.root.empty();
  Gathered gathered;
  checks::Inputs& inputs = gathered.inputs;
  const std::string saved_settings = captured ? tree.text(kSettingsFile) : "";
  if (!options.capture_file.empty()) tree.record_into(&gathered.recording);
  inputs.node = host::read_node_facts(tree);
  inputs.pod = host::read_pod_facts(tree, inputs.node,
                                    host::read_settings(environment("WHICHRANK_DECLARED"), saved_settings), captured);

  const auto host_id = inputs.pod.settings.find("NCCL_HOSTID");
  const Peer seen_here{.hostname = inputs.pod.hostname,
                       .nccl_host_id = host_id == inputs.pod.settings.end() ? "" : host_id->second,
                       .boot_id = inputs.node.boot_id,
                       .profile = checks::profile_of(inputs.node, inputs.pod)};
  if (!captured && cluster.configured()) {
    ClusterView view = cluster.ask(seen_here);
    if (view.node) add_agent_facts(inputs.node, *view.node);
    inputs.peers = std::move(view.peers);
    inputs.peers_error = view.error;
    gathered.responders = std::move(view.responders);
    gathered.demoted = std::move(view.demoted);
  }
  if (listed_peers) {
    complete_self(listed_peers->self, seen_here);
    inputs.peers = std::move(listed_peers);
  }
  return gathered;
}

Result<> write_capture(const std::string& path, Gathered& gathered, const PreflightReport& report) {
  std::string settings;
  for (const auto& [name, value] : gathered.inputs.pod.settings) settings += printable(name + "=" + value) + "\n";
  gathered.recording[kSettingsFile].content = settings;
  gathered.recording["/report.json"].content = dump_json(to_json(report), 2) + "\n";
  return host::write_archive(path, gathered.recording);
}

}  // namespace

int run(const Options& options) {
  const Result<host::HostFs> tree = options.root.empty() ? host::HostFs("/") : host::open_capture(options.root);
  if (!tree) return refuse_input(options, tree.error());
  if (options.topology) {
    const Result<> printed = print(draw_topology(host::read_node_facts(*tree), wants_colour()));
    return printed ? kExitGo : refuse_input(options, printed.error());
  }
  std::optional<PeerGroup> listed_peers;
  if (!options.peers_file.empty()) {
    Result<PeerGroup> peers = read_peers_file(options.peers_file);
    if (!peers) return refuse_input(options, peers.error());
    listed_peers = *std::move(peers);
  }

  const auto deadline = Clock::now() + options.config.start_timeout;
  probes::Workers workers = options.root.empty() ? start_probes(options) : probes::Workers();

  // Reading sysfs can hang on a sick driver. Then the thread is left behind, with the link that it may yet use.
  const auto cluster = std::make_shared<ClusterLink>();
  std::promise<Gathered> facts;
  std::promise<checks::FabricTests> links;
  std::future<Gathered> future = facts.get_future();
  std::future<checks::FabricTests> fabric = links.get_future();
  std::thread([options, tree = *tree, listed_peers, cluster, facts = std::move(facts),
               links = std::move(links)]() mutable {
    const Gathered seen = gather(options, tree, listed_peers, *cluster);
    facts.set_value(seen);
    links.set_value(options.runs("rdma-fabric") ? test_fabric(seen.inputs, seen.responders, *cluster)
                                                : checks::FabricTests());
  }).detach();

  ProbeResults probes = workers.collect();
  const bool answered = future.wait_until(deadline) == std::future_status::ready;
  Gathered gathered = answered ? future.get() : Gathered();
  gathered.inputs.probes = std::move(probes);
  const bool has_links = answered && fabric.wait_for(kLongestFabricTest) == std::future_status::ready;
  gathered.inputs.fabric = has_links ? fabric.get() : checks::FabricTests{.error = "the test hung"};

  PreflightReport report = judge_all(options, gathered.inputs, gathered.demoted);
  for (Finding& finding : report.checks) {
    if (answered || finding.details.contains("steps") || !options.runs(finding.id)) continue;
    finding = {.id = finding.id, .summary = "Reading sysfs hung.", .next = "On the node run `sudo dmesg | tail -50`"};
  }
  report.blocked = std::ranges::any_of(report.checks, &Finding::blocks);
  if (has_links && options.root.empty() && cluster->configured()) cluster->tell(report);
  publish(options, report);

  if (!options.capture_file.empty()) {
    if (const Result<> written = write_capture(options.capture_file, gathered, report); !written) {
      log_error(written.error());
      if (!options.injected && !report.blocked) return kExitBadInput;
    }
  }
  return exit_code(report);
}

void make_pipe_folder(const Options& options) {
  if (options.pipe_folder.empty()) return;
  const Result<> made = host::make_pipe_folder(options.pipe_folder, names::kImageUser);
  if (!made) log_error(made.error());
}

int refuse_input(const Options& options, const Error& error) {
  log_error(error);
  if (!options.injected) return kExitBadInput;
  publish(options, unknown_report(options, "The preflight's own set-up is wrong: " + shorten(error.message, 400),
                                  "Correct the preflight's values in the chart: `helm get values whichrank`"));
  return kExitGo;
}

int survive(const Options& options, const Error& error) {
  publish(options,
          unknown_report(options, fmt::format("The preflight itself failed: {}.", error.message),
                         "Give its container more memory if it was killed, or else report this to whichrank."));
  return kExitGo;
}

}  // namespace whichrank::preflight
