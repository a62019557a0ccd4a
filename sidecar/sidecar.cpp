#include "sidecar/sidecar.h"

#include "lib/base/clock.h"
#include "lib/base/daemon.h"
#include "lib/host/logs/pipe_folder.h"
#include "lib/kube/pod_link.h"
#include "lib/protocol/local_call.h"
#include "lib/rules/load.h"
#include "sidecar/agent_link.h"
#include "sidecar/mode.h"
#include "sidecar/publish/announcer.h"
#include "sidecar/publish/console.h"
#include "sidecar/publish/exporter.h"
#include "sidecar/sources/pod_source.h"
#include "sidecar/sources/ranks.h"
#include "sidecar/sources/ras_question.h"
#include "sidecar/start_up_memory.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kJudgeInterval = 1s;
// Under the agent many watchers share one budget. Its own judge serves only metrics, and any news still wakes it.
constexpr Seconds kJudgeIntervalUnderAgent = 4s;
constexpr Seconds kMetricsInterval = 15s;  // where the agent serves them
// After SIGTERM: how long logs are read, and how long the whole last reading, with its dumps, is waited for.
constexpr Seconds kLastLogReading = 10s;
constexpr Seconds kLastReadingDeadline = 20s;
// The same, as shares of the time that is left to exit. The rest is kept for the last report.
constexpr double kLogReadingShare = 0.5;
constexpr double kLastReadingShare = 0.8;

std::unique_ptr<Mode> choose_mode(const Mode::Context& context) {
  PostReport post = link_to_operator();
  return post ? with_operator(context, std::move(post)) : on_its_own(context);
}

// Takes what the sources have, has it judged, and hands the result to the outputs. It waits for none of them.
class Sidecar {
 public:
  Sidecar(const Options& options, const diagnosis::Catalogue& catalogue)
      : options_(options),
        ranks_(watch_ranks(options, [this] { wakeup_.notify(); })),
        mode_(choose_mode({options, catalogue, ranks_.get(), wakeup_, metrics_})),
        pod_(read_own_pod(options, catalogue, kube::own_pod().value_or(kube::ObjectRef{}).name,
                          {.quote = options.quote, .forget_when_passed = mode_->forgets_passed_failures()}, metrics_),
             wakeup_, metrics_),
        ras_(options, [this] { wakeup_.notify(); }, metrics_) {
    serve_metrics();
  }

  // Returns false if a stop is asked for.
  bool step(const std::stop_token& stop) {
    const RankMonitor::Reading ranks = ranks_ ? ranks_->reading() : RankMonitor::Reading();
    ReportSender* const sender = mode_->sender();
    if (std::exchange(rank_changes_, ranks.urgent_changes) != ranks.urgent_changes && sender != nullptr)
      sender->send_soon();

    const Now now = both_clocks();
    pod_.poll(now.steady);
    ras_.step(snapshot_, ranks.moved_at, now.steady);
    judge(ranks.activity, now);
    pod_.request(snapshot_.status.is_failing(), ranks.moved_at, now.steady);

    exporter_.show(snapshot_, now.steady);
    const bool is_due = announcer_.is_due(snapshot_, now.steady);
    if (sender != nullptr) sender->offer(snapshot_, is_due);
    if (is_due) console_.show(snapshot_.status);

    const Seconds interval = is_run_by_agent() ? kJudgeIntervalUnderAgent : kJudgeInterval;
    const SteadyTime next_step = std::min(now.steady + interval, announcer_.due_at().value_or(SteadyTime::max()));
    return wakeup_.wait_for(next_step - steady_now(), stop);
  }

  void finish() {
    const SteadyTime told_at = steady_now();
    ReportSender* const sender = mode_->sender();
    const Seconds time_left = (sender != nullptr ? sender->exit_deadline(told_at) : SteadyTime::max()) - told_at;
    pod_.finish(std::min(kLastLogReading, kLogReadingShare * time_left),
                told_at + std::min(kLastReadingDeadline, kLastReadingShare * time_left));
    judge(nullptr, both_clocks());
    console_.show(snapshot_.status);
    if (!options_.termination_log.empty()) {
      const Result<> written = write_file(options_.termination_log, mode_->termination_message(snapshot_));
      if (!written) log(written.error().message);
    }
    if (sender != nullptr) sender->finish(snapshot_, Seconds(options_.linger), told_at);
  }

 private:
  // The digest that is judged and sent is made again when either changes.
  struct DigestInputs {
    std::shared_ptr<const Digest> pod;
    std::shared_ptr<const Digest> ras;
    bool operator==(const DigestInputs&) const = default;
  };

  void serve_metrics() {
    if (is_run_by_agent()) {
      metrics_sender_ = std::jthread([this, post = link_to_agent()](const std::stop_token& stop) {
        while (sleep_for(kMetricsInterval, stop))
          std::ignore = post(protocol::kMetricsPath, dump_json(metrics_.to_json()), kMetricsInterval, stop);
      });
    }
    if (options_.metrics_address.empty()) return;
    const auto port = metrics_.serve(options_.metrics_address);
    log(port ? "serving metrics on port " + std::to_string(*port)
             : port.error().message + "; going on without metrics");
  }

  std::shared_ptr<const Digest> digest_with_ras() {
    const DigestInputs inputs{pod_.reading().report.digest, ras_.report()};
    if (std::exchange(digest_inputs_, inputs) == inputs) return snapshot_.pod.report.digest;
    if (!inputs.ras) return inputs.pod;
    Digest digest = *inputs.pod;
    add_report(digest, *inputs.ras);
    return std::make_shared<const Digest>(std::move(digest));
  }

  void judge(const std::shared_ptr<const Activity>& activity, const Now& now) {
    std::shared_ptr<const Digest> digest = digest_with_ras();
    snapshot_.pod = pod_.reading();
    snapshot_.pod.report.digest = std::move(digest);
    Mode::Judgement judgement = mode_->judge(snapshot_.pod, activity, now);
    snapshot_.status = std::move(judgement.status);
    if (!judgement.reply) return;
    pod_.follow(*judgement.reply);
    ras_.set_pod_order(judgement.reply->place);
  }

  // A thread uses only what is declared above its owner, so they stop before that is destroyed.
  const Options& options_;
  Wakeup wakeup_;
  http::Metrics metrics_;
  const std::unique_ptr<RankMonitor> ranks_;
  const std::unique_ptr<Mode> mode_;
  PodSource pod_;
  RasQuestion ras_;

  Snapshot snapshot_;
  DigestInputs digest_inputs_;
  std::uint64_t rank_changes_ = 0;
  Announcer announcer_;
  Exporter exporter_{metrics_};
  Console console_;
  std::jthread metrics_sender_;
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
  while (sidecar.step(stop)) {
  }
  sidecar.finish();
  exit_now(0);
}

}  // namespace whichrank::sidecar
