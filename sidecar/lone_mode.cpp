#include "lib/kube/pod_link.h"
#include "sidecar/mode.h"
#include "sidecar/publish/console.h"
#include "sidecar/publish/pod_publisher.h"

namespace whichrank::sidecar {
namespace {

// Its own judge gives the directives, and it writes on its pod itself.
class LoneMode : public Mode {
 public:
  LoneMode(const Context& context, const Now& now)
      : judge_(context.catalogue,
               {.alarm_seconds = Seconds(context.options.alarm_seconds),
                .samples_before_alarm = context.options.samples_before_alarm,
                .sees_exit_codes = false},
               {}, describe_own_pod(context.options, now.wall), now) {
    const std::optional<kube::ObjectRef> pod = kube::own_pod();
    if (!pod) return;
    const auto on_error = [&metrics = context.metrics](const std::string& why) { metrics.error("publish", why); };
    const Result<kube::Api> api = kube::Api::in_cluster();
    if (api) sender_.emplace(publish_to_pod(*api, *pod, context.catalogue), on_error);
    if (!api) on_error("cannot reach the API server: " + api.error().message);
  }

  Judgement judge(const PodReading& reading, const std::shared_ptr<const Activity>& activity, const Now& now) override {
    const judge::JobStatus& status = judge_.update(reading, activity, now);
    protocol::SidecarReply reply{.directive = status.directive, .place = 0};
    if (status.memory.epoch) reply.epoch = {status.memory.epoch_id(), now.to_steady(*status.memory.epoch)};
    return {status, reply};
  }

  bool forgets_passed_failures() const override { return true; }
  ReportSender* sender() override { return sender_ ? &*sender_ : nullptr; }
  std::string termination_message(const Snapshot& last) const override { return last_words(last); }

 private:
  PodJudge judge_;
  std::optional<ReportSender> sender_;
};

}  // namespace

std::unique_ptr<Mode> on_its_own(const Mode::Context& context) {
  return std::make_unique<LoneMode>(context, both_clocks());
}

}  // namespace whichrank::sidecar
