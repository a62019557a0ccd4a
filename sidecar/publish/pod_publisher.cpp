#include "sidecar/publish/pod_publisher.h"

#include <fmt/core.h>

#include "lib/jobs/verdict_summary.h"
#include "lib/judge/failures.h"
#include "lib/model/names.h"
#include "sidecar/publish/console.h"

namespace whichrank::sidecar {
namespace {

constexpr Seconds kApiTimeout = 5s;

class PodPublisher {
 public:
  PodPublisher(const kube::Api& api, kube::ObjectRef pod, const diagnosis::Catalogue& catalogue)
      : api_(api.within(kApiTimeout)), pod_(std::move(pod)), catalogue_(catalogue) {}

  Result<Delivery> operator()(const Snapshot& snapshot, const std::stop_token& /*stop*/) {
    const kube::Reply patched = patch(metadata_of(snapshot));
    const kube::Reply posted = post_event(snapshot);
    if (!patched.ok()) return Error{"cannot annotate the pod: " + patched.error};
    if (!posted.ok()) return Error{"cannot post the Event: " + posted.error};
    return Delivery{};
  }

 private:
  Json metadata_of(const Snapshot& snapshot) {
    Json metadata = Json::object();
    if (snapshot.pod.preflight) {
      metadata["annotations"][names::kPreflightAnnotation] = jobs::preflight_annotation(*snapshot.pod.preflight);
    }
    // Null withdraws a diagnosis that the job went on from, which may be from before this sidecar's restart.
    const Verdict* verdict = snapshot.status.verdict();
    may_be_shown_ |= verdict != nullptr || snapshot.status.last_move.has_value();
    if (verdict != nullptr) {
      const std::string annotation = jobs::diagnosis_annotation(jobs::summary_of(*verdict), pod_.name);
      metadata["annotations"][names::kDiagnosisAnnotation] = annotation;
      if (verdict->kind != VerdictKind::pause) metadata["labels"][names::kReasonLabel] = verdict->reason;
    } else if (may_be_shown_) {
      metadata["annotations"][names::kDiagnosisAnnotation] = nullptr;
      metadata["labels"][names::kReasonLabel] = nullptr;
    }

    const std::optional<Verdict>& slowdown = snapshot.status.slowdown;
    had_straggler_ |= slowdown.has_value();
    if (had_straggler_) {
      metadata["annotations"][names::kStragglerAnnotation] =
          slowdown ? Json(jobs::annotation_text(slowdown->summary)) : Json();
    }
    return metadata;
  }

  kube::Reply patch(const Json& metadata) {
    if (metadata == written_) return {.status = 200};
    Json body = {{"metadata", metadata}};
    if (!pod_.uid.empty()) body["metadata"]["uid"] = pod_.uid;  // never a later pod of the same name
    kube::Reply reply = api_.merge_patch(kube::object_path("v1", pod_.kube_namespace, "pods", pod_.name), body);
    if (reply.ok()) written_ = metadata;
    return reply;
  }

  kube::Reply post_event(const Snapshot& snapshot) {
    const Verdict* verdict = snapshot.status.verdict();
    if (verdict == nullptr || verdict->kind == VerdictKind::pause) return {.status = 200};
    const std::pair incident(snapshot.status.memory.standing->given_at, verdict->kind);
    if (incident == posted_for_) return {.status = 200};
    const std::string key = event_key(*verdict, *snapshot.pod.report.digest);
    kube::Reply reply =
        kube::post_event(api_, {pod_, key, verdict->reason, jobs::event_message(jobs::summary_of(*verdict))});
    if (reply.ok()) posted_for_ = incident;
    return reply;
  }

  // A restarted sidecar comes to the same key, and so posts no second Event. Errors that may have been handled share
  // one.
  std::string event_key(const Verdict& verdict, const Digest& digest) const {
    if (verdict.kind == VerdictKind::stall) return fmt::format("stall/{}", verdict.last_step.value_or(0));
    if (verdict.evidence.empty() || !judge::logged_failure(catalogue_, digest)) return "diagnosis";
    return fmt::format("diagnosis/{}:{}", verdict.evidence.front().source, verdict.evidence.front().line);
  }

  kube::Api api_;
  kube::ObjectRef pod_;
  const diagnosis::Catalogue& catalogue_;
  Json written_ = Json::object();
  bool may_be_shown_ = false;
  bool had_straggler_ = false;
  std::optional<std::pair<WallTime, VerdictKind>> posted_for_;
};

}  // namespace

Publish publish_to_pod(const kube::Api& api, const kube::ObjectRef& pod, const diagnosis::Catalogue& catalogue) {
  return PodPublisher(api, pod, catalogue);
}

}  // namespace whichrank::sidecar
