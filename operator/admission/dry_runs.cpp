#include "operator/admission/dry_runs.h"

#include <chrono>

namespace whichrank::op {
namespace {

// For all of one pod's dry runs. The API server waits 5 s for the webhook.
constexpr std::chrono::seconds kDryRunsTime{3};

}  // namespace

// No answer is cached: a webhook's rules and a policy's parameters change unseen, and may read any field of the pod.
Json accepted_patch(const Json& pod, const std::string& kube_namespace, Json whole, const PatchMaker& patch_without,
                    const DryRun& dry_run) {
  using jobs::Omission;
  const auto deadline = std::chrono::steady_clock::now() + kDryRunsTime;
  const auto submit = [&](const Json& patch) -> kube::Reply {
    const Seconds left = deadline - std::chrono::steady_clock::now();
    if (left <= Seconds::zero()) return {.error = "the API server did not answer in time"};
    return dry_run(kube_namespace, pod.patch(patch), left);
  };

  const kube::Reply injected = submit(whole);
  if (injected.ok()) return whole;
  Json only_noted = patch_without(Omission::both, injected.error);
  if (injected.worth_retrying()) return only_noted;
  if (const kube::Reply bare = submit(Json::array()); !bare.ok()) return bare.worth_retrying() ? only_noted : whole;

  for (const Omission omission : {Omission::volumes, Omission::sidecar, Omission::devices}) {
    if (Json patch = patch_without(omission, injected.error); submit(patch).ok()) return patch;
  }
  // A policy may refuse even our label.
  const kube::Reply noted = submit(only_noted);
  return noted.ok() || noted.worth_retrying() ? only_noted : Json::array();
}

}  // namespace whichrank::op
