#include "sidecar/publish/publishers.h"

#include <algorithm>

#include "lib/base/clock.h"
#include "lib/base/text.h"
#include "lib/kube/pod_link.h"
#include "lib/model/names.h"

namespace whichrank::sidecar {
namespace {

// The kubelet shares 12 KiB among a pod's containers, so this fits a pod of six.
constexpr std::size_t kShortDigestBytes = 1700;

class PodPublisher {
 public:
  PodPublisher(const kube::Api& api, kube::ObjectRef pod) : api_(api.within(5s)), pod_(std::move(pod)) {}

  Result<Delivery> operator()(const Snapshot& snapshot, const std::stop_token& /*stop*/) {
    Json metadata = Json::object();
    if (snapshot.preflight) {
      metadata["annotations"][names::kPreflightAnnotation] = jobs::preflight_annotation(*snapshot.preflight);
    }
    const bool stands = snapshot.verdict.failed();
    const jobs::VerdictSummary summary = summary_of(snapshot);
    // Null withdraws a diagnosis that the job went on from, which may be from before this sidecar's restart.
    may_be_shown_ |= stands || (snapshot.progress.can_sample && snapshot.progress.moves > 0);
    if (may_be_shown_) {
      const std::string annotation = jobs::diagnosis_annotation(summary, pod_.name);
      metadata["annotations"][names::kDiagnosisAnnotation] = stands ? Json(annotation) : Json();
      if (!snapshot.tentative) metadata["labels"][names::kReasonLabel] = stands ? Json(summary.reason) : Json();
    }
    had_straggler_ |= !snapshot.straggler.empty();
    if (had_straggler_) {
      metadata["annotations"][names::kStragglerAnnotation] =
          snapshot.straggler.empty() ? Json() : Json(jobs::annotation_text(snapshot.straggler));
    }

    const kube::Reply patched = patch(metadata);
    kube::Reply posted{.status = 200};
    const std::string& key = snapshot.event_key;
    if (stands && !snapshot.tentative && key != posted_key_) {
      posted = kube::post_event(api_, {pod_, key, summary.reason, jobs::event_message(summary)});
      if (posted.ok()) posted_key_ = key;
    }
    if (!patched.ok()) return Error{"cannot annotate the pod: " + patched.error};
    if (!posted.ok()) return Error{"cannot post the Event: " + posted.error};
    return Delivery{};
  }

 private:
  kube::Reply patch(const Json& metadata) {
    if (metadata == written_) return {.status = 200};
    Json body = {{"metadata", metadata}};
    if (!pod_.uid.empty()) body["metadata"]["uid"] = pod_.uid;  // never a later pod of the same name
    kube::Reply reply = api_.merge_patch(kube::object_path("v1", pod_.kube_namespace, "pods", pod_.name), body);
    if (reply.ok()) written_ = metadata;
    return reply;
  }

  kube::Api api_;
  kube::ObjectRef pod_;
  Json written_ = Json::object();
  bool may_be_shown_ = false;
  bool had_straggler_ = false;
  std::string posted_key_;
};

}  // namespace

jobs::VerdictSummary summary_of(const Snapshot& snapshot) {
  jobs::VerdictSummary summary = jobs::summary_of(snapshot.verdict);
  summary.tentative = snapshot.tentative;
  return summary;
}

Publish publish_to_pod(const kube::Api& api, const kube::ObjectRef& pod) { return PodPublisher(api, pod); }

Publish publish_to_operator(const http::Endpoint& service, DirectiveInbox& inbox, const RankMonitor* ranks) {
  return [link = kube::OperatorLink(service), &inbox, ranks](const Snapshot& snapshot,
                                                             const std::stop_token& stop) mutable -> Result<Delivery> {
    protocol::SidecarReport report{.digest = snapshot.digest,
                                   .failed = snapshot.failed,
                                   .sees_output = snapshot.sees_output,
                                   .is_last = snapshot.is_last,
                                   .progress = snapshot.progress,
                                   .epoch = snapshot.epoch,
                                   .preflight = snapshot.preflight};
    if (const auto activity = ranks != nullptr && !snapshot.is_last ? ranks->reading().activity : nullptr) {
      report.activity = *activity;
      report.activity->sent_at = wall_now();
    }
    const Json body = to_json(report, steady_now());
    // A queue forms when a whole job fails at once. Only a pod that is ending in health has no reason to wait in it.
    const bool may_leave = snapshot.is_last && !snapshot.failed;
    const auto reply = link.post(protocol::kDigestPath, body, may_leave ? 2s : 15s, stop);
    if (!reply) return reply.error();
    const protocol::SidecarReply advice = protocol::sidecar_reply_from_json(*reply, steady_now());
    inbox.post(advice);
    return Delivery{.again_in = advice.again_in, .hold = advice.hold, .is_stopping = advice.is_stopping};
  };
}

std::string termination_message(const Snapshot& last, bool with_digest) {
  const Verdict& verdict = last.verdict;
  if (!verdict.failed() && !last.sees_output) return "The pod's output could not be read.\n";
  std::string message = "No failure in this pod's output.\n";
  if (verdict.failed())
    message = shorten(printable("In this pod: " + verdict.reason + ". " + verdict.summary), 300) + "\n";
  return with_digest ? message + encode_digest(last.digest, kShortDigestBytes) : message;
}

}  // namespace whichrank::sidecar
