#include "sidecar/sidecar.h"

#include <cstdio>

#include "lib/diagnosis/judge.h"
#include "lib/host/daemon.h"
#include "lib/jobs/notice.h"
#include "lib/kube/pod_link.h"
#include "lib/model/clock.h"
#include "sidecar/collector.h"
#include "sidecar/publishers.h"

namespace whichrank::sidecar {
namespace {

constexpr double kPollSeconds = 0.25;
constexpr double kSettleSeconds = 1;  // one failure's lines come in a burst
constexpr double kLastReadSeconds = 10;

Result<diagnosis::Catalogue> load_catalogue(const Options& options) {
  std::vector<diagnosis::RuleText> extra;
  for (const std::string& path : options.rules) {
    const auto text = host::read_file(path);
    if (!text) return text.error();
    extra.push_back({path, *text});
  }
  if (const std::string text = host::environment("WHICHRANK_RULES"); !text.empty()) {
    extra.push_back({"WHICHRANK_RULES", text});
  }
  return diagnosis::Catalogue::load(extra);
}

class Sidecar {
 public:
  Sidecar(const Options& options, const diagnosis::Catalogue& catalogue)
      : options_(options), catalogue_(catalogue), collector_(options, catalogue, pod_.name, metrics_) {
    serve_metrics();
    const auto trouble = [this](const std::string& message) { metrics_.trouble("publish", message); };
    if (operator_) {
      courier_.emplace(publish_to_operator(*operator_), trouble);
    } else if (!pod_.name.empty()) {
      const auto api = kube::Api::in_cluster();
      if (api) courier_.emplace(publish_to_pod(*api, pod_), trouble);
      if (!api) trouble("cannot reach the API server: " + api.error().message);
    }
  }

  void step(const std::stop_token& stop) {
    const bool more = collector_.poll(stop);
    if (collector_.revision() != judged_revision_ || collector_.sees_output() != snapshot_.sees_output) judge();
    if (news_since_ && steady_seconds() - *news_since_ >= kSettleSeconds) announce();
    if (!more) host::pause(kPollSeconds, stop);
  }

  void finish() {
    collector_.finish(kLastReadSeconds);
    judge();
    print();
    if (!options_.termination_log.empty()) {
      const Result<> written =
          host::write_file(options_.termination_log, termination_message(snapshot_, operator_.has_value()));
      if (!written) host::say(written.error().message);
    }
    if (courier_) courier_->finish(snapshot_, options_.linger);
  }

 private:
  void serve_metrics() {
    if (options_.metrics_address.empty()) return;
    const auto port = metrics_.serve(options_.metrics_address);
    host::say(port ? "serving metrics on port " + std::to_string(*port)
                   : port.error().message + "; going on without metrics");
  }

  void judge() {
    judged_revision_ = collector_.revision();
    snapshot_ = {
        .digest = collector_.digest(), .preflight = collector_.preflight(), .sees_output = collector_.sees_output()};
    std::vector<PodState> state;
    if (!pod_.name.empty() || snapshot_.preflight) {
      state.push_back(
          {.pod = pod_.name, .kube_namespace = pod_.kube_namespace, .node = host::environment("WHICHRANK_NODE_NAME")});
      if (snapshot_.preflight) state.front().findings = snapshot_.preflight->checks;
    }
    snapshot_.verdict = diagnosis::judge(catalogue_, {&snapshot_.digest, 1}, state);
    export_verdict();

    const Verdict& verdict = snapshot_.verdict;
    std::string news = (verdict.failed() ? verdict.reason + verdict.summary : "") +
                       std::to_string(collector_.reports()) + (snapshot_.preflight ? "p" : "") +
                       (snapshot_.sees_output ? "o" : "");
    if (std::exchange(news_, news) != news && !news_since_) news_since_ = steady_seconds();
    if (courier_) courier_->offer(snapshot_, false);
  }

  void export_verdict() {
    const Verdict& verdict = snapshot_.verdict;
    prometheus::Gauge* current = nullptr;
    if (verdict.failed()) {
      current = &diagnoses_.Add({{"reason", verdict.reason}, {"owner", verdict.owner}});
      current->Set(1);
    }
    if (exported_ != nullptr && exported_ != current) diagnoses_.Remove(exported_);
    exported_ = current;
  }

  void announce() {
    news_since_.reset();
    print();
    if (courier_) courier_->offer(snapshot_, true);
    // After these PyTorch takes the job down whatever we do. After others it may still be going on.
    const std::string& reason = snapshot_.verdict.reason;
    if (reason == "CollectiveTimeout" || reason == "WatchdogHang") collector_.ask_ras_once();
  }

  void print() {
    std::string text = printed_.empty() ? "" : "Withdrawn: the job went on.";
    if (snapshot_.verdict.failed()) text = jobs::diagnosis_annotation(jobs::notice_of(to_json(snapshot_.verdict)), "");
    if (std::exchange(printed_, text) == text) return;
    std::puts(text.c_str());
    std::fflush(stdout);
  }

  const Options& options_;
  const diagnosis::Catalogue& catalogue_;
  const kube::ObjectRef pod_ = kube::own_pod().value_or(kube::ObjectRef{});
  const std::optional<kube::Endpoint> operator_ = kube::own_service("WHICHRANK_OPERATOR");
  kube::Metrics metrics_;
  prometheus::Family<prometheus::Gauge>& diagnoses_ = metrics_.gauges("diagnosis", "1 for the current diagnosis.");
  prometheus::Gauge* exported_ = nullptr;
  Collector collector_;
  Snapshot snapshot_;
  std::uint64_t judged_revision_ = 0;
  std::string news_;  // changes when the snapshot is worth sending at once
  std::optional<double> news_since_;
  std::string printed_;
  std::optional<Courier> courier_;
};

}  // namespace

Error run(const Options& options, const std::stop_token& stop) {
  auto catalogue = load_catalogue(options);
  if (!catalogue && options.injected) {
    host::say(catalogue.error().message + "; using the built-in rules alone");
    catalogue = diagnosis::Catalogue::load();
  }
  if (!catalogue) return catalogue.error();

  Sidecar sidecar(options, *catalogue);
  while (!stop.stop_requested()) sidecar.step(stop);
  sidecar.finish();
  host::exit_now(0);
}

}  // namespace whichrank::sidecar
