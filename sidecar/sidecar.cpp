#include "sidecar/sidecar.h"

#include <fmt/core.h>

#include <cstdio>

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/diagnosis/judge.h"
#include "lib/host/logs/pipe_folder.h"
#include "lib/kube/pod_link.h"
#include "lib/model/digest_limits.h"
#include "lib/rules/load.h"
#include "sidecar/local_incident.h"
#include "sidecar/publish/exporter.h"
#include "sidecar/publish/publishers.h"
#include "sidecar/sources/collector.h"
#include "sidecar/sources/ranks.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kPollSeconds = 0.25s;
constexpr Seconds kSamplingPollSeconds = 0.1s;
constexpr Seconds kLongPollSeconds = 2s;
constexpr Seconds kIdleLongPollSeconds = 8s;
constexpr Seconds kIdleAfterSeconds = 15s;
constexpr Seconds kSettleSeconds = 1s;  // one failure's lines come in a burst
constexpr Seconds kLastReadSeconds = 10s;
constexpr std::size_t kObservationsToSend = 96;  // no more fit in a digest, and each snapshot is copied
constexpr int kRasPatienceSeconds = 5;
constexpr Seconds kLeastStillnessToAskRas = 10s;

// A report is sent at once when any of this changes.
struct ReportKey {
  std::string reason;
  std::string summary;
  bool tentative = false;
  std::uint64_t dumps_and_reports = 0;
  bool has_preflight = false;
  bool sees_output = false;
  bool has_moved = false;
  bool operator==(const ReportKey&) const = default;
};

class Sidecar {
 public:
  Sidecar(const Options& options, const diagnosis::Catalogue& catalogue)
      : options_(options),
        catalogue_(catalogue),
        collector_(options, catalogue, pod_.name, operator_.has_value(), metrics_),
        dumps_(options.dumps, collector_.pod_began(), metrics_),
        stall_detector_(options, operator_.has_value(), dumps_, metrics_),
        ras_(options.ras != RasPolicy::never ? options.ras_address : "", protocol::kPodsThatAskRas,
             operator_.has_value(), metrics_) {
    serve_metrics();
    const auto error = [this](const std::string& message) { metrics_.error("publish", message); };
    if (operator_) {
      // The monitor's thread may have news before there is a sender.
      const std::lock_guard lock(starting_);
      if (options.watch_ranks) {
        ranks_ = watch_ranks(options, [this] {
          const std::lock_guard started(starting_);
          sender_->hurry();
        });
      }
      sender_.emplace(publish_to_operator(*operator_, inbox_, ranks_.get()), error,
                      Seconds(options.stop_within_seconds));
    } else if (!pod_.name.empty()) {
      const auto api = kube::Api::in_cluster();
      if (api) sender_.emplace(publish_to_pod(*api, pod_), error);
      if (!api) error("cannot reach the API server: " + api.error().message);
    }
  }

  void step(const std::stop_token& stop) {
    std::stop_source wakeup = inbox_.wakeup();
    const std::stop_callback on_stop(stop, [&] { wakeup.request_stop(); });
    const std::uint64_t lines = collector_.lines();
    const bool more = collector_.poll(patience(steady_now()), wakeup.get_token());
    dumps_.poll();
    if (auto report = ras_.take()) ras_report_ = std::move(report);

    const SteadyTime now = steady_now();
    const std::uint64_t news = stall_detector_.news();
    const std::optional<SamplingDirective> directive = take_reply();
    if (ranks_) stall_detector_.see_calls(ranks_->reading().moved_at);
    stall_detector_.step({collector_.advances(), !caught_up_, collector_.sees_output(), snapshot_.failed}, directive,
                         now);
    caught_up_ = collector_.sees_output() && (caught_up_ || !more);
    if (collector_.lines() != lines) local_incident_.on_output(now);
    if (const auto recovery = local_incident_.advance(stall_detector_.last_move(), now)) {
      if (recovery->forget_before) begin_epoch(*recovery->forget_before);
      ++lifecycle_revision_;
    }
    if (revision() != judged_revision_ || collector_.sees_output() != snapshot_.sees_output) {
      active_at_ = now;
      judge();
    }
    exporter_.show_progress(stall_detector_, now);

    // Only a failure's lines need time to settle.
    const bool is_urgent =
        stall_detector_.news() != news || (news_since_ && !snapshot_.failed && stall_detector_.is_stalled());
    if (is_urgent || (news_since_ && now - *news_since_ >= kSettleSeconds)) announce();
    if (!more) sleep_for(stall_detector_.is_waiting() ? kSamplingPollSeconds : kPollSeconds, stop);
  }

  void finish() {
    const SteadyTime told_at = steady_now();
    // Half of the time is kept for the verdict.
    const Seconds time_to_read = sender_ ? (sender_->exit_deadline(told_at) - told_at) / 2 : kLastReadSeconds;
    collector_.finish(std::min(kLastReadSeconds, time_to_read));
    is_ending_ = true;
    dumps_.poll(true);
    stall_detector_.step({collector_.advances(), !caught_up_, true, snapshot_.failed}, std::nullopt, steady_now());
    stall_detector_.end();
    judge();
    print();
    if (!options_.termination_log.empty()) {
      const Result<> written =
          write_file(options_.termination_log, termination_message(snapshot_, operator_.has_value()));
      if (!written) log(written.error().message);
    }
    if (sender_) sender_->finish(snapshot_, Seconds(options_.linger), told_at);
  }

 private:
  void serve_metrics() {
    if (options_.metrics_address.empty()) return;
    const auto port = metrics_.serve(options_.metrics_address);
    log(port ? "serving metrics on port " + std::to_string(*port)
             : port.error().message + "; going on without metrics");
  }

  std::optional<SamplingDirective> take_reply() {
    const std::optional<protocol::SidecarReply> reply = inbox_.take();
    if (!reply) return std::nullopt;
    ras_.set_place(reply->place);
    stall_detector_.set_place(reply->place);
    if (reply->job_failed != job_failed_) ++lifecycle_revision_;
    job_failed_ = reply->job_failed;
    if (reply->epoch && reply->epoch->id != epoch_id_) {
      epoch_id_ = reply->epoch->id;
      begin_epoch(reply->epoch->began);
    }
    return reply->directive;
  }

  void begin_epoch(SteadyTime began) {
    const WallTime epoch = both_clocks().to_wall(began);
    collector_.forget_before(epoch);
    dumps_.forget_before(epoch);
    ras_report_.reset();
    lifecycle_revision_ += 2;  // one more than dropping the RAS report takes from revision()
  }

  // How long to wait for output. Files, dumps and traffic are not looked at meanwhile.
  Seconds patience(SteadyTime now) const {
    const bool is_idle = now - std::max(active_at_, stall_detector_.traffic_seen_at()) > kIdleAfterSeconds;
    return std::min(stall_detector_.slack(now),
                    is_idle && !dumps_.is_settling() ? kIdleLongPollSeconds : kLongPollSeconds);
  }

  std::uint64_t reports() const {
    return (stall_detector_.progress().sampling ? 0 : dumps_.revision()) + (ras_report_ ? 1 : 0);
  }
  std::uint64_t revision() const {
    return collector_.revision() + dumps_.revision() + stall_detector_.revision() + lifecycle_revision_ +
           (ras_report_ ? 1 : 0);
  }

  Verdict verdict_on(const Digest& digest) const {
    std::vector<PodState> state;
    if (!pod_.name.empty() || collector_.preflight()) {
      state.push_back({.pod = pod_.name, .kube_namespace = pod_.kube_namespace, .node = node_});
      if (collector_.preflight()) state.front().findings = collector_.preflight()->checks;
    }
    // With an operator, an error that no state confirms is a note. A pod that is ending may have died of its last ones.
    if (!operator_ || is_ending_ || job_failed_) return diagnosis::judge(catalogue_, {&digest, 1}, state);
    return judge::judge_outputs(catalogue_, std::array{&digest}, state, std::nullopt, {});
  }

  // A dump that was asked for shows only a moment, so it is no failure until the log or a second one agrees. With an
  // operator every dump is taken so, since pods' states decide.
  void weigh(Snapshot& snapshot) const {
    Digest& digest = snapshot.digest;
    const bool may_be_a_moment = !options_.pipes.empty() || operator_.has_value();
    if (!may_be_a_moment) add_report(digest, dumps_.report());
    if (ras_report_) add_report(digest, *ras_report_);
    snapshot.verdict = verdict_on(digest);
    snapshot.failed = snapshot.verdict.failed();
    if (snapshot.progress.sampling && !snapshot.failed) {
      stall_detector_.add_confirmed(digest);
    } else if (may_be_a_moment) {
      add_report(digest, dumps_.report());
    }
    if (snapshot.failed ? may_be_a_moment && !digest.traces.empty() : snapshot.progress.held_for.has_value()) {
      snapshot.verdict = verdict_on(digest);
    }
  }

  void judge() {
    judged_revision_ = revision();
    snapshot_ = {.digest = collector_.digest(),
                 .epoch = epoch_id_,
                 .progress = stall_detector_.progress(),
                 .preflight = collector_.preflight(),
                 .sees_output = collector_.sees_output()};
    weigh(snapshot_);
    if (operator_) keep_observations(snapshot_.digest, kObservationsToSend);
    const Verdict& verdict = snapshot_.verdict;
    stall_detector_.conclude(snapshot_.failed ? Verdict() : verdict, steady_now());
    snapshot_.tentative = verdict.failed() && !snapshot_.failed && !stall_detector_.is_alarm();
    if (!operator_) {
      local_incident_.on_snapshot(snapshot_, judge::logged_failure(catalogue_, snapshot_.digest), steady_now());
    }
    if (const auto straggler = stall_detector_.stalls().straggler()) snapshot_.straggler = straggler->sentence;
    exporter_.show(snapshot_, stall_detector_);

    const ReportKey key{.reason = verdict.reason,
                        .summary = verdict.failed() ? verdict.summary : "",
                        .tentative = snapshot_.tentative,
                        .dumps_and_reports = reports(),
                        .has_preflight = snapshot_.preflight.has_value(),
                        .sees_output = snapshot_.sees_output,
                        .has_moved = snapshot_.progress.moves > 0};
    if (key != report_key_ && !news_since_) news_since_ = steady_now();
    report_key_ = key;
    if (sender_) sender_->offer(snapshot_, false);
  }

  void announce() {
    news_since_.reset();
    print();
    if (sender_) sender_->offer(snapshot_, true);
    // After these PyTorch takes the job down whatever we do. After others it may still be going on.
    const std::string& reason = snapshot_.verdict.reason;
    const bool is_fatal = reason == reasons::kCollectiveTimeout || reason == reasons::kWatchdogHang;
    // Ranks that still call NCCL are alive, whatever some process has printed.
    const bool still_calls = stall_detector_.last_call() > steady_now() - kLeastStillnessToAskRas;
    if (is_fatal && !still_calls && !ras_report_) ras_.ask(kRasPatienceSeconds);
  }

  void print() {
    std::string text = printed_.empty() ? "" : "Withdrawn: the job went on.";
    if (snapshot_.verdict.failed()) text = jobs::diagnosis_annotation(summary_of(snapshot_), "");
    if (text != printed_) std::puts(text.c_str());
    printed_ = text;
    if (snapshot_.straggler != printed_straggler_ && !snapshot_.straggler.empty()) {
      std::printf("Straggler: %s\n", snapshot_.straggler.c_str());
    }
    printed_straggler_ = snapshot_.straggler;
    std::fflush(stdout);
  }

  const Options& options_;
  const diagnosis::Catalogue& catalogue_;
  const kube::ObjectRef pod_ = kube::own_pod().value_or(kube::ObjectRef{});
  const std::optional<http::Endpoint> operator_ = kube::own_service("WHICHRANK_OPERATOR");
  const std::string node_ = environment("WHICHRANK_NODE_NAME");
  http::Metrics metrics_;
  Exporter exporter_{metrics_};
  Collector collector_;
  Dumps dumps_;
  PodStallDetector stall_detector_;
  Ras ras_;  // asked once, after a failure
  std::optional<Digest> ras_report_;
  DirectiveInbox inbox_;
  LocalIncident local_incident_;  // idle where there is an operator
  std::int64_t epoch_id_ = 0;
  bool job_failed_ = false;
  bool is_ending_ = false;
  std::uint64_t lifecycle_revision_ = 0;
  Snapshot snapshot_;
  bool caught_up_ = false;
  SteadyTime active_at_{};
  std::uint64_t judged_revision_ = 0;
  ReportKey report_key_;
  std::optional<SteadyTime> news_since_;
  std::string printed_;
  std::string printed_straggler_;
  std::mutex starting_;
  std::unique_ptr<RankMonitor> ranks_;
  std::optional<ReportSender> sender_;
};

}  // namespace

Error run(const Options& options, const std::stop_token& stop) {
  auto catalogue = diagnosis::load_catalogue(options.rules, {{"WHICHRANK_RULES", environment("WHICHRANK_RULES")}});
  if (!catalogue && options.injected) {
    log(catalogue.error().message + "; using the built-in rules alone");
    catalogue = diagnosis::Catalogue::load();
  }
  if (!catalogue) return catalogue.error();

  if (const std::size_t slash = options.pipes.rfind('/'); slash != std::string::npos && slash > 0) {
    const Result<> made = host::make_pipe_folder(options.pipes.substr(0, slash), ::geteuid());
    if (!made) log(made.error().message);
  }

  Sidecar sidecar(options, *catalogue);
  release_start_up_memory();
  while (!stop.stop_requested()) sidecar.step(stop);
  sidecar.finish();
  exit_now(0);
}

}  // namespace whichrank::sidecar
