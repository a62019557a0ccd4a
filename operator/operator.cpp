#include "operator/operator.h"

#include <atomic>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/base/file.h"
#include "lib/kube/lease.h"
#include "lib/kube/serving_secret.h"
#include "lib/kube/watch.h"
#include "lib/model/names.h"
#include "operator/admission/cluster_version.h"
#include "operator/admission/webhook.h"
#include "operator/certificates/certificate_keeper.h"
#include "operator/certificates/certificates.h"
#include "operator/jobs/job_metrics.h"
#include "operator/leader_state.h"
#include "operator/publish/destinations.h"
#include "operator/routes.h"

namespace whichrank::op {
namespace {

constexpr Seconds kReconcileInterval = 200ms;
constexpr Seconds kSweepInterval = 2s;
constexpr Seconds kDraDiscoveryInterval = 1min;
constexpr int kWatches = 6 + std::ssize(AdmissionPolicies::kPlurals);

class Operator {
 public:
  Operator(const Settings& settings, const kube::Api& api, const diagnosis::Catalogue& catalogue, std::stop_token stop)
      : settings_(settings),
        api_(api.until(stop)),
        stop_(std::move(stop)),
        state_(settings, catalogue,
               {.kube_namespace = settings.kube_namespace,
                .name = environment("WHICHRANK_POD_NAME"),
                .uid = environment("WHICHRANK_POD_UID")},
               job_metrics_.counters()) {
    state_.nodes.set_link_tester(std::bind_front(&LinkTester::test, &link_tester_));
  }

  // The Lease gets an `api` of its own, since it is released after the stop.
  Result<> start(const kube::Api& api, const Addresses& addresses) {
    const auto pods_at = http::parse_address(addresses.pods);
    if (!pods_at) return pods_at.error();
    // The Lease's holder is where the leader is reached.
    lease_.emplace(api, settings_.kube_namespace, settings_.name,
                   http::https_url(environment("WHICHRANK_POD_IP"), std::to_string(pods_at->port)));

    // A kept connection spares both ends a handshake for each heartbeat, but costs 50 KiB, and there may be thousands.
    auto pods = http::Server::start({.address = addresses.pods,
                                     .tls = true,
                                     .workers = 8,
                                     .max_kept = 512,
                                     .body_limit = protocol::kLargestReport,
                                     .max_connections = 768},
                                    [this](const http::Request& request) { return answer(request); });
    if (!pods) return pods.error();
    pod_server_ = *std::move(pods);
    auto webhook = http::Server::start({.address = addresses.webhook,
                                        .tls = true,
                                        .workers = 16,  // a review may wait for dry runs
                                        .body_limit = 384 << 10,
                                        .max_connections = 192,
                                        .max_per_source = 96},
                                       [this](const http::Request& request) { return webhook_.review(request); });
    if (!webhook) return webhook.error();
    webhook_server_ = *std::move(webhook);
    const auto port = metrics_.serve(addresses.metrics, [ready = is_ready_] { return ready->load(); });
    if (!port) return port.error();

    start_watches();
    threads_.push_back(repeat("identity", std::min<Seconds>(30s, settings_.certificate_lifetime / 12),
                              [this] { return refresh_identity(); }));
    lease_thread_ = repeat("lease", kube::Lease::kRenewInterval,
                           [this] { return is_synced() ? lease_->contend(lease_annotations()) : Result<>(); });
    return {};
  }

  void run() {
    std::optional<LeaderState> leader;
    SteadyTime swept_at;
    while (state_.changes.wait(kReconcileInterval, stop_)) {
      if (!apply_changes()) continue;
      *is_ready_ = webhook_.is_configured();
      const std::optional<std::uint64_t> term = lease_->term();
      if (leader && term != leader->term()) leader.reset();
      if (term && !leader) leader.emplace(api_, settings_, *lease_, *term, state_, leader_metrics_);
      if (leader) leader->submit(reconcile());
      if (steady_now() - swept_at < kSweepInterval) continue;
      swept_at = steady_now();
      const std::lock_guard lock(state_.mutex);
      state_.jobs.sweep(both_clocks());
      export_state();
      std::string outdated = state_.nodes.outdated(steady_now());
      const std::lock_guard outdated_lock(outdated_mutex_);
      outdated_nodes_ = std::move(outdated);
    }
    leader.reset();
    lease_thread_ = {};
    lease_->release();
  }

 private:
  bool is_synced() const { return lists_ == kWatches; }

  Json lease_annotations() const {
    const std::lock_guard lock(outdated_mutex_);
    return {{names::kOutdatedNodesAnnotation, outdated_nodes_.empty() ? Json() : Json(outdated_nodes_)}};
  }

  // Returns false until the first lists are complete.
  bool apply_changes() {
    const bool synced = is_synced();  // read first: by then all of the lists are in the queue
    const std::lock_guard lock(state_.mutex);
    state_.changes.apply();
    if (!synced) return false;
    state_.jobs.open(both_clocks());
    if (!state_.is_leading) state_.nodes.follow();
    return true;
  }

  Writes reconcile() {
    Writes writes;
    std::unique_lock lock(state_.mutex);
    state_.nodes.reconcile(both_clocks(), writes);
    state_.jobs.gather(both_clocks());
    lock.unlock();
    state_.jobs.judge();
    lock.lock();
    state_.jobs.publish(both_clocks(), writes);
    state_.intake.reconcile(both_clocks(), writes);
    lock.unlock();
    for (const Write& write : writes) {
      if (write.event && write.event->reason.starts_with("Check")) log(write.event->message);
      if (write.event && write.event->reason == kEndedReason && write.event->about.kind != "Pod")
        log(write.event->about.kube_namespace + "/" + write.event->about.name + ": " + write.event->message);
      if (write.notify) destinations_.send(write.body);
    }
    return writes;
  }

  http::Response answer(const http::Request& request) {
    // Before the token is reviewed, which the leader would have to do again.
    if (const std::string leader = lease_->other_leader(); !leader.empty() && !request.token.empty()) {
      return {421, dump_json({{"leader", leader}})};
    }
    return authenticator_.pass(request, [this](const kube::Caller& caller, const http::Request& passed) {
      return routes_.answer(caller, passed);
    });
  }

  // After a failure it tries again sooner.
  std::jthread repeat(const std::string& kind, Seconds interval, std::function<Result<>()> work) {
    return std::jthread([=, this, task = std::move(work)](const std::stop_token& stop) {
      for (Seconds delay = 0s; sleep_for(delay, stop);) {
        const Result<> outcome = task();
        if (!outcome && !stop_.stop_requested()) metrics_.error(kind, outcome.error().message);
        delay = outcome ? interval : std::min<Seconds>(interval, 2s);
      }
    });
  }

  // The operator is not ready until it has listed these, unless `handlers` has its own `listed`.
  void watch(const std::string& path, const std::string& selector, kube::WatchHandlers handlers) {
    if (!handlers.listed) {
      handlers.listed = [this, is_first = true]() mutable { lists_ += std::exchange(is_first, false) ? 1 : 0; };
    }
    handlers.error = [this](const std::string& message) { metrics_.error("watch", message); };
    threads_.emplace_back([this, path, selector, all = std::move(handlers)](const std::stop_token& stop) {
      kube::watch(api_, path, selector, all, stop);
    });
  }

  // All pods, since one that the webhook never saw has no label of ours. Only jobs' pods get past the watch's thread.
  void watch_pods() {
    const auto passed_on = std::make_shared<std::set<std::string>>();
    const auto changed = [this, passed_on](const Json& object) {
      const jobs::OptIn opt_in = jobs::opt_in_of(object);
      const std::string uid = json_string(object, {"metadata", "uid"});
      const bool is_marked = !json_at(object, {"metadata", "labels", names::kWatchedByLabel}).is_null();
      if (opt_in == jobs::OptIn::no && !is_marked && !passed_on->contains(uid)) return;
      passed_on->insert(uid);
      jobs::Pod seen = jobs::pod_of(object);
      if (settings_.nodes.steer_retries) webhook_.steering().pod_changed(seen, wall_now());
      state_.changes.changed(
          uid, [this, opt_in, pod = std::move(seen)] { state_.intake.pod_changed(pod, opt_in, both_clocks()); });
    };
    const auto deleted = [this, passed_on](const std::string& uid) {
      if (passed_on->erase(uid) > 0)
        state_.changes.deleted([this, uid] { state_.intake.pod_deleted(uid, both_clocks()); });
    };
    watch("/api/v1/pods", "", {changed, deleted});
  }

  // DRA's API has another version in each of several releases, and may be switched off.
  void watch_claims(const std::stop_token& stop) {
    const kube::WatchHandlers handlers{
        .changed =
            [this](const Json& object) {
              state_.changes.changed(json_string(object, {"metadata", "uid"}),
                                     [this, object] { state_.intake.claim_changed(object, both_clocks()); });
            },
        .deleted =
            [this](const std::string& uid) {
              state_.changes.deleted([this, uid] { state_.intake.claim_deleted(uid); });
            },
        .error = [this](const std::string& message) { metrics_.error("watch", message); }};
    do {
      const kube::Reply group = api_.get("/apis/resource.k8s.io");
      const std::string version = json_string(group.body, {"preferredVersion", "groupVersion"});
      if (!version.empty()) kube::watch(api_, kube::object_path(version, "", "resourceclaims"), "", handlers, stop);
    } while (sleep_for(kDraDiscoveryInterval, stop));
  }

  void start_watches() {
    ChangeQueue& queue = state_.changes;
    const auto uid_of = [](const Json& object) { return json_string(object, {"metadata", "uid"}); };
    watch_pods();
    watch("/api/v1/namespaces", "",
          {[=, this, &queue](const Json& object) {
             state_.jobs.teams().changed(object);
             queue.changed(uid_of(object), [this, object] { state_.intake.namespace_changed(object, both_clocks()); });
           },
           [this, &queue](const std::string& uid) {
             state_.jobs.teams().deleted(uid);
             queue.deleted([this, uid] { state_.intake.namespace_deleted(uid); });
           }});
    threads_.emplace_back([this](const std::stop_token& stop) { watch_claims(stop); });
    watch(kube::object_path(kDiagnosisApi, "", "diagnoses"), "",
          {[=, this, &queue](const Json& object) {
             if (settings_.nodes.steer_retries) webhook_.steering().diagnosis_changed(object, wall_now());
             queue.changed(uid_of(object),
                           [this, seen = watched_diagnosis(object)] { state_.jobs.diagnosis_changed(seen); });
             queue.wake();  // its pods' marks wait for it
           },
           [this, &queue](const std::string& uid) {
             queue.deleted([this, uid] { state_.jobs.diagnosis_deleted(uid); });
           }});
    watch("/api/v1/nodes", "",
          {[=, this, &queue](const Json& object) {
             queue.changed(uid_of(object), [this, node = node_object_of(object)] { state_.nodes.node_changed(node); });
           },
           [this, &queue](const std::string& uid) { queue.deleted([this, uid] { state_.nodes.node_deleted(uid); }); }});
    for (const std::string reason : jobs::kRefusalReasons) {
      watch(
          "/api/v1/events?fieldSelector=" + kube::url_encode("reason=" + reason), "",
          {[=, this, &queue](const Json& event) {
             queue.changed(uid_of(event), [this, event] { state_.jobs.refusal_changed(event); });
           },
           [this, &queue](const std::string& uid) { queue.deleted([this, uid] { state_.jobs.refusal_deleted(uid); }); },
           [] {}});
    }
    for (const std::string reason : StopNotices::kReasons) {
      watch("/api/v1/events?fieldSelector=" + kube::url_encode("reason=" + reason), "",
            {[=, this, &queue](const Json& event) {
               queue.changed(uid_of(event), [this, event] { state_.jobs.stop_notices().changed(event); });
             },
             [this, &queue](const std::string& uid) {
               queue.deleted([this, uid] { state_.jobs.stop_notices().deleted(uid); });
             },
             [] {}});
    }
    watch("/api/v1/limitranges", "",
          {[this](const Json& object) { webhook_.limit_range_changed(object); },
           [this](const std::string& uid) { webhook_.limit_range_deleted(uid); }});
    watch("/api/v1/resourcequotas", "",
          {[this](const Json& object) { webhook_.quota_changed(object); },
           [this](const std::string& uid) { webhook_.quota_deleted(uid); }});
    for (const char* plural : AdmissionPolicies::kPlurals) {
      watch(kube::object_path("admissionregistration.k8s.io/v1", "", plural), "",
            {[this](const Json& object) { webhook_.policies().changed(object); },
             [this](const std::string& uid) { webhook_.policies().deleted(uid); }});
    }
  }

  // NAME@ADDRESS:PORT, as the injected containers want it.
  Result<std::string> locate(const std::string& service) const {
    const kube::Reply reply = api_.get(kube::object_path("v1", settings_.kube_namespace, "services", service));
    if (!reply.ok()) return Error{"cannot find the Service " + service + ": " + reply.error};
    const std::string url = http::https_url(json_string(reply.body, {"spec", "clusterIP"}), "443");
    return settings_.dns_name(service) + "@" + url.substr(url.find("//") + 2);
  }

  Result<> refresh_identity() {
    Result<> kept = settings_.issue_certificates ? keep_certificates(api_, settings_, wall_now()) : Result<>();
    auto secret = kube::serve_secret(api_, settings_.kube_namespace, settings_.name + "-tls",
                                     {pod_server_.get(), webhook_server_.get()});
    if (!secret) return kept ? secret.error() : kept.error();
    expiry_.Set(unix_seconds(expiry_of(secret->data["tls.crt"]).value_or(WallTime())));

    const auto own_address = locate(settings_.name);
    const auto agent_address = locate(settings_.agent_name());
    if (!own_address || !agent_address) return (own_address ? agent_address : own_address).error();
    link_tester_.configure({.ca_pem = secret->data["ca.crt"],
                            .token_file = environment("WHICHRANK_TOKEN_FILE"),
                            .server_name = settings_.dns_name(settings_.agent_name())});
    jobs::InjectionSettings injection = settings_.injection;
    injection.operator_address = *own_address;
    injection.agent_address = *agent_address;
    injection.ca_pem = secret->data["ca.crt"];
    injection.kubelets_check_pull_secrets = !injection.pull_secrets.empty() && kubelets_check_pull_secrets(api_);
    webhook_.configure(std::move(injection));
    return kept;
  }

  void export_state() {
    const bool leading = state_.is_leading;
    JobTracker::Inventory inventory = state_.jobs.inventory();
    if (!leading) inventory.running.clear();
    job_metrics_.show(inventory, both_clocks());
    faulty_nodes_.Set(static_cast<double>(state_.nodes.faulty()));
    reporting_nodes_.Set(leading ? static_cast<double>(state_.nodes.reporting()) : 0);
    nodes_without_agent_.Set(leading ? static_cast<double>(state_.nodes.without_agent()) : 0);
    demoted_.Set(leading ? static_cast<double>(state_.nodes.tripped().size()) : 0);
    leads_.Set(leading ? 1 : 0);
  }

  prometheus::Gauge& gauge(const std::string& name, const std::string& help) {
    return metrics_.gauges(name, help).Add({});
  }

  const Settings& settings_;
  const kube::Api api_;
  const std::stop_token stop_;
  http::Metrics metrics_;
  JobMetrics job_metrics_{metrics_};
  prometheus::Gauge& faulty_nodes_ = gauge("nodes_faulty", "Nodes with a fault.");
  prometheus::Gauge& reporting_nodes_ = gauge("nodes_reporting", "Nodes whose agent reports to the leader.");
  prometheus::Gauge& nodes_without_agent_ =
      gauge("nodes_without_agent", "Nodes with GPUs whose agent does not report.");
  prometheus::Gauge& demoted_ = gauge("checks_demoted", "Checks that only warn, because they failed on many nodes.");
  prometheus::Gauge& leads_ = gauge("leader", "1 on the replica that leads.");
  prometheus::Gauge& expiry_ = gauge("certificate_expiry_seconds", "When the webhook's certificate expires.");
  LinkTester link_tester_;
  ClusterState state_;
  LeaderState::Metrics leader_metrics_{metrics_};
  Webhook webhook_{metrics_,
                   [this](const std::string& kube_namespace, const Json& pod, Seconds timeout) {
                     return api_.within(timeout).create(kube::object_path("v1", kube_namespace, "pods") + "?dryRun=All",
                                                        pod);
                   },
                   &state_.jobs.teams()};
  Routes routes_{settings_, state_};
  kube::PodAuthenticator authenticator_{api_, TokenBucket(2, 20), std::bind_front(&Routes::pod_spoken_for, &routes_)};
  Destinations destinations_{settings_.jobs.teams, state_.jobs.teams(), metrics_};
  std::optional<kube::Lease> lease_;
  mutable std::mutex outdated_mutex_;  // not the state's, so that a long round never delays the Lease
  std::string outdated_nodes_;
  std::atomic<int> lists_ = 0;
  // Shared with the server of `metrics_`, which is the last to stop.
  const std::shared_ptr<std::atomic<bool>> is_ready_ = std::make_shared<std::atomic<bool>>(false);
  // Whatever has a thread comes last, and so ends before all that it uses.
  std::unique_ptr<http::Server> pod_server_;
  std::unique_ptr<http::Server> webhook_server_;
  std::vector<std::jthread> threads_;
  std::jthread lease_thread_;
};

}  // namespace

Result<> run(const Settings& settings, const Addresses& addresses, const std::stop_token& stop) {
  std::vector<diagnosis::RuleText> rules;
  if (!settings.injection.rules.empty()) rules.push_back({"rules", settings.injection.rules});
  const auto catalogue = diagnosis::Catalogue::load(rules);
  if (!catalogue) return catalogue.error();
  const auto api = kube::Api::in_cluster();
  if (!api) return api.error();

  Operator running(settings, *api, *catalogue, stop);
  if (const Result<> started = running.start(*api, addresses); !started) return started.error();
  running.run();
  return {};
}

}  // namespace whichrank::op
