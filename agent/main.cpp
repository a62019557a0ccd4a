#include <malloc.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "agent/node_metrics.h"
#include "agent/node_pods.h"
#include "agent/routes.h"
#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/base/flags.h"
#include "lib/host/node/on_host.h"
#include "lib/http/metrics.h"
#include "lib/kube/pod_link.h"
#include "lib/kube/serving_secret.h"
#include "lib/kube/watch.h"
#include "lib/model/names.h"

namespace whichrank::agent {
namespace {

constexpr double kRequestsPerSecond = 100;  // from one pod: 50 MiB of output
constexpr double kRequestBurst = 200;
constexpr int kWorkers = 4 + PodStacks::kPodsAtOnce + probes::FabricService::kTestsAtOnce;
constexpr std::size_t kLargestRequest = 16 << 10;
constexpr Seconds kFirstRetry = 1s;
constexpr Seconds kLongestCertificateRetry = 5s;
constexpr Seconds kReportTimeout = 10s;
constexpr Seconds kPodSweepInterval = 2s;
constexpr Seconds kLongestLeaving = 5s;
constexpr std::size_t kMemoryOfWatcher = 16 << 20;
constexpr std::size_t kMostWatchers = 256;

struct Options {
  std::string address = ":8443";
  std::string metrics_address = ":8080";
  std::string root = "/";
  std::string pod_logs = "/var/log/pods";
  std::string secret;
  std::string operator_name;
  double report_seconds = 30;
  double driver_grace_seconds = 600;
  std::size_t memory_limit = 1 << 30;
};

// Where the operator is, and which roots to trust. Safe in any thread.
class OperatorEndpoint {
 public:
  explicit OperatorEndpoint(const std::string& name)
      : endpoint_{http::https_url(name, "443"), "", environment("WHICHRANK_TOKEN_FILE"), name} {}

  // Returns whether they are new.
  bool trust(const std::string& roots) {
    const std::lock_guard lock(mutex_);
    return std::exchange(endpoint_.ca_pem, roots) != roots;
  }

  http::Endpoint get() const {
    const std::lock_guard lock(mutex_);
    return endpoint_;
  }

 private:
  mutable std::mutex mutex_;
  http::Endpoint endpoint_;
};

std::vector<std::jthread> follow_pods(const kube::Api& api, const std::string& node, NodePods& pods,
                                      http::Metrics& metrics) {
  std::vector<std::jthread> threads;
  const auto watch = [&](const std::string& path, const std::string& selector, kube::WatchHandlers handlers) {
    handlers.error = [&metrics](const std::string& why) { metrics.error("watch", why); };
    threads.emplace_back([=](const std::stop_token& stop) { kube::watch(api, path, selector, handlers, stop); });
  };
  watch("/api/v1/pods?fieldSelector=" + kube::url_encode("spec.nodeName=" + node), "",
        {std::bind_front(&NodePods::pod_changed, &pods), std::bind_front(&NodePods::pod_deleted, &pods)});
  watch("/api/v1/namespaces", std::string(names::kInjectLabel) + "=enabled",
        {std::bind_front(&NodePods::namespace_changed, &pods), std::bind_front(&NodePods::namespace_deleted, &pods)});
  threads.emplace_back([&pods](const std::stop_token& stop) {
    while (sleep_for(kPodSweepInterval, stop)) pods.sweep();
  });
  return threads;
}

Error run(const Options& options, const std::stop_token& stop) {
  const auto api = kube::Api::in_cluster();
  if (!api) return api.error();
  const std::string kube_namespace = environment("WHICHRANK_POD_NAMESPACE");
  const std::string node = environment("WHICHRANK_NODE_NAME");
  if (kube_namespace.empty() || node.empty()) return {"WHICHRANK_POD_NAMESPACE and WHICHRANK_NODE_NAME must be set"};

  if (const Result<> entered = host::run_on_host(options.root, host::HostParts::network_and_devices, [] {}); !entered)
    log("RDMA ports may not be tested: " + entered.error().message);

  http::Metrics metrics;
  auto& requests = metrics.counters("agent_requests_total", "Requests from pods, by status.");
  NodeMonitor monitor(options.root, Seconds(options.driver_grace_seconds));
  NodeMetrics node_metrics(metrics);
  std::vector<std::string> hidden_folders{options.pod_logs, "/var/run/secrets", "/dev"};
  if (options.root != "/") hidden_folders.push_back(options.root);
  const auto hidden_with = [&](const char* folder) {
    std::vector<std::string> folders = hidden_folders;
    folders.emplace_back(folder);
    return folders;
  };
  PodStacks stacks(hidden_with("/sys"));
  probes::FabricService fabric(options.root, [&] { return monitor.facts(); });
  // The operator's Service and its service account have one name.
  const kube::Caller the_operator{kube_namespace, options.operator_name.substr(0, options.operator_name.find('.'))};
  const kube::PodAuthenticator::Handler routes = Routes(node, options.pod_logs, monitor, stacks, fabric, the_operator);
  kube::PodAuthenticator authenticator(*api, TokenBucket(kRequestsPerSecond, kRequestBurst));
  const auto server = http::Server::start({.address = options.address,
                                           .tls = true,
                                           .workers = kWorkers,
                                           .body_limit = kLargestRequest,
                                           .max_per_source = 32},
                                          [&](const http::Request& request) {
                                            http::Response response = authenticator.pass(request, routes);
                                            if (response.status != 0)
                                              requests.Add({{"status", std::to_string(response.status)}}).Increment();
                                            return response;
                                          });
  if (!server) return server.error();
  std::atomic<bool> ready = false;
  if (const auto port = metrics.serve(options.metrics_address, [&] { return ready.load(); }); !port)
    return port.error();

  OperatorEndpoint endpoint(options.operator_name);
  const WatcherServices services{routes, [&] { return endpoint.get(); }, metrics};
  // A watcher reads the state of RDMA ports in /sys, but /sys/fs has the other pods' cgroups.
  NodePods pods({.charts_namespace = kube_namespace,
                 .most_watchers = std::min(options.memory_limit / kMemoryOfWatcher, kMostWatchers),
                 .hidden_folders = hidden_with("/sys/fs")},
                services);
  const std::vector<std::jthread> pod_threads = follow_pods(*api, node, pods, metrics);

  std::optional<kube::OperatorLink> link;
  const Seconds interval(options.report_seconds);
  Seconds delay = 0s;
  while (monitor.watch_gpu_users(delay, stop)) {
    delay = std::min(interval, 2 * delay + kFirstRetry);
    fabric.sweep();
    const NodeFacts facts = monitor.facts();
    const std::vector<Finding> findings = monitor.judge(facts, steady_now());
    node_metrics.observe(facts, findings);
    protocol::NodeReport report = monitor.report(facts, findings);
    auto secret = kube::serve_secret(*api, kube_namespace, options.secret, {server->get()});
    if (!secret) {
      metrics.error("certificate", secret.error().message);
      delay = std::min(delay, kLongestCertificateRetry);
      continue;
    }
    ready = true;
    if (endpoint.trust(secret->data["ca.crt"]) || !link) link.emplace(endpoint.get());
    if (std::ranges::any_of(facts.rdma_ports, checks::can_answer)) {
      report.fabric_url = http::https_url(environment("WHICHRANK_POD_IP"), std::to_string((*server)->port()));
    }
    const auto send = [&] { return link->post(protocol::kNodePath, to_json(report), kReportTimeout, stop); };
    Result<Json> reply = send();
    // The leader may have changed. After a failure the link asks the Service which replica leads.
    if (!reply && !stop.stop_requested()) reply = send();
    if (reply) delay = interval;
    if (auto settings = protocol::watcher_settings_from_json(reply.value_or({}))) pods.configure(*std::move(settings));
    if (!reply && !stop.stop_requested()) metrics.error("report", reply.error().message);
  }
  pods.leave(kLongestLeaving);
  exit_now(0);
}

}  // namespace
}  // namespace whichrank::agent

int main(int argc, char** argv) {
  using namespace whichrank;
  ::mallopt(M_ARENA_MAX, 2);  // each call of a watcher has a thread, and each arena would keep memory of its own
  const std::stop_token stop = stop_on_signal();
  agent::Options options;
  CLI::App app(
      "Gives each pod its node's facts, and its own output and stacks, and watches the pods that have no "
      "sidecar. The chart runs it.",
      "whichrank-agent");
  app.set_version_flag("--version", "whichrank-agent " WHICHRANK_VERSION);
  app.option_defaults()->always_capture_default();
  app.add_option("--address", options.address, "Where pods reach it");
  app.add_option("--metrics-address", options.metrics_address, "Where to serve metrics and health");
  app.add_option("--root", options.root, "Where the host's /sys, /proc and /dev are");
  app.add_option("--pod-logs", options.pod_logs, "The kubelet's folder of logs");
  app.add_option("--secret", options.secret, "The Secret that holds its certificate")->required();
  app.add_option("--operator", options.operator_name, "The DNS name of the operator's Service")->required();
  app.add_option("--report-seconds", options.report_seconds, "How often to judge the node")->check(CLI::Range(1, 3600));
  app.add_option("--driver-grace-seconds", options.driver_grace_seconds, "How long GPUs may be without a driver");
  app.add_option("--memory-limit", options.memory_limit,
                 "Its container's, in bytes; one pod is watched for each 16 MiB");
  if (const auto status = parse_flags(app, argc, argv)) return *status;
  log(agent::run(options, stop).message);
  return 2;
}
