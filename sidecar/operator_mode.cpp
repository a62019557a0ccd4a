#include "sidecar/mode.h"
#include "sidecar/publish/console.h"
#include "sidecar/publish/operator_publisher.h"

namespace whichrank::sidecar {
namespace {

// The kubelet shares 12 KiB among a pod's containers, so this fits a pod of six.
constexpr std::size_t kShortDigestBytes = 1700;
constexpr Seconds kNoAlarm = std::chrono::days(365);

// One pod's ranks may all be victims, so its own judge learns from their counters only when they last moved.
std::shared_ptr<const Activity> without_ranks(const Activity& activity) {
  return std::make_shared<const Activity>(Activity{.at = activity.at,
                                                   .has_stepped = activity.has_stepped,
                                                   .still_for = activity.still_for,
                                                   .is_overdue = activity.is_overdue});
}

// The operator judges the job and gives the directives. The pod's own judge serves only its log and its metrics.
class OperatorMode : public Mode {
 public:
  OperatorMode(const Context& context, PostReport post)
      : context_(context),
        sender_(
            publish_to_operator(std::move(post), context.ranks,
                                [this](const protocol::SidecarReply& reply) { receive(reply); }),
            [this](const std::string& why) { context_.metrics.error("publish", why); },
            Seconds(context.options.stop_within_seconds)) {}

  Judgement judge(const PodReading& reading, const std::shared_ptr<const Activity>& activity, const Now& now) override {
    const std::optional<protocol::SidecarReply> reply = take_reply();
    if (reply) last_reply_ = *reply;
    const SamplingDirective& directive = last_reply_.directive;

    // An error is only a note until the operator says that the job has failed, or the pod ends and may have died of it.
    const Scope scope{.epoch = reading.report.epoch, .errors_count = last_reply_.job_failed || reading.report.is_last};
    if (!judge_ || scope != scope_) replace_judge(scope, now);
    judge_->set_alarm_seconds(directive.alarm ? 0s : kNoAlarm);
    PodReading own = reading;
    own.report.epoch = judge_->status().memory.epoch_id();
    judge::JobStatus status = judge_->update(own, activity ? without_ranks(*activity) : nullptr, now);

    status.stalls += earlier_stalls_;
    status.paused_seconds += earlier_paused_seconds_;
    status.memory.longest_pause = std::max(status.memory.longest_pause, directive.longest_pause);
    status.directive.stalled |= directive.stalled;
    status.directive.alarm = directive.alarm;
    return {std::move(status), reply};
  }

  bool forgets_passed_failures() const override { return false; }
  ReportSender* sender() override { return &sender_; }
  // A short digest follows, for an operator that was down.
  std::string termination_message(const Snapshot& last) const override {
    return last_words(last) + encode_digest(*last.pod.report.digest, kShortDigestBytes);
  }

 private:
  struct Scope {
    std::int64_t epoch = 0;
    bool errors_count = false;
    bool operator==(const Scope&) const = default;
  };

  void replace_judge(const Scope& scope, const Now& now) {
    judge::JobMemory memory;
    if (judge_) {
      const judge::JobStatus& status = judge_->status();
      earlier_stalls_ += status.stalls;
      earlier_paused_seconds_ += status.paused_seconds;
      memory = scope.epoch == scope_.epoch ? status.memory : judge::JobMemory{status.memory.longest_pause};
    }
    scope_ = scope;
    judge_.emplace(context_.catalogue, judge::JudgePolicy{.sees_exit_codes = !scope.errors_count}, std::move(memory),
                   pod_, now);
  }

  void receive(const protocol::SidecarReply& reply) {
    const std::lock_guard lock(mutex_);
    new_reply_ = reply;
    context_.wakeup.notify();
  }

  std::optional<protocol::SidecarReply> take_reply() {
    const std::lock_guard lock(mutex_);
    return std::exchange(new_reply_, std::nullopt);
  }

  const Context context_;
  const jobs::Pod pod_ = describe_own_pod(context_.options, wall_now());
  std::optional<PodJudge> judge_;
  Scope scope_;
  int earlier_stalls_ = 0;
  Seconds earlier_paused_seconds_{};
  protocol::SidecarReply last_reply_;

  std::mutex mutex_;
  std::optional<protocol::SidecarReply> new_reply_;
  ReportSender sender_;  // last, since its thread uses the rest
};

}  // namespace

std::unique_ptr<Mode> with_operator(const Mode::Context& context, PostReport post) {
  return std::make_unique<OperatorMode>(context, std::move(post));
}

}  // namespace whichrank::sidecar
