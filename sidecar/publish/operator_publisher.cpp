#include "sidecar/publish/operator_publisher.h"

#include "lib/kube/pod_link.h"
#include "lib/model/digest_limits.h"
#include "sidecar/agent_link.h"

namespace whichrank::sidecar {
namespace {

constexpr std::size_t kObservationsToSend = 96;  // no more fit in a digest
// A queue forms when a whole job fails at once. Only a pod that is ending in health has no reason to wait in it.
constexpr Seconds kReportTimeout = 15s;
constexpr Seconds kHealthyLastReportTimeout = 2s;

protocol::SidecarReport report_of(const PodReading& pod, const RankMonitor* ranks) {
  protocol::SidecarReport report{.digest = *pod.report.digest,
                                 .sees_output = pod.report.sees_output,
                                 .is_last = pod.report.is_last,
                                 .progress = pod.report.progress,
                                 .epoch = pod.report.epoch};
  keep_observations(report.digest, kObservationsToSend);
  if (pod.preflight) report.preflight = *pod.preflight;
  if (const auto activity = ranks != nullptr && !report.is_last ? ranks->reading().activity : nullptr) {
    report.activity = *activity;
    report.activity->sent_at = wall_now();
  }
  return report;
}

}  // namespace

PostReport link_to_operator() {
  if (is_run_by_agent()) {
    return [post = link_to_agent()](const Json& body, Seconds timeout, const std::stop_token& stop) -> Result<Json> {
      const Result<std::string> answer = post(protocol::kDigestPath, dump_json(body), timeout, stop);
      return answer ? parse_json(*answer) : answer.error();
    };
  }
  const std::optional<http::Endpoint> service = kube::own_service("WHICHRANK_OPERATOR");
  if (!service) return nullptr;
  return [link = kube::OperatorLink(*service)](const Json& body, Seconds timeout, const std::stop_token& stop) mutable {
    return link.post(protocol::kDigestPath, body, timeout, stop);
  };
}

Publish publish_to_operator(PostReport post, const RankMonitor* ranks,
                            std::function<void(const protocol::SidecarReply&)> on_reply) {
  return [post = std::move(post), ranks, on_reply = std::move(on_reply), longest_pause = Seconds()](
             const Snapshot& snapshot, const std::stop_token& stop) mutable -> Result<Delivery> {
    protocol::SidecarReport report = report_of(snapshot.pod, ranks);
    report.progress.longest_pause = longest_pause;  // so that it outlives the leader that learned it
    const bool ends_in_health = report.is_last && !snapshot.status.is_failing();
    const Result<Json> answer =
        post(to_json(report, steady_now()), ends_in_health ? kHealthyLastReportTimeout : kReportTimeout, stop);
    if (!answer) return answer.error();

    const protocol::SidecarReply reply = protocol::sidecar_reply_from_json(*answer, steady_now());
    longest_pause = std::max(longest_pause, reply.directive.longest_pause);
    on_reply(reply);
    return Delivery{.again_in = reply.again_in, .hold = reply.hold, .is_stopping = reply.is_stopping};
  };
}

}  // namespace whichrank::sidecar
