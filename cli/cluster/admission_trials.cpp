#include "cli/cluster/admission_trials.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/cluster/trial_pods.h"
#include "lib/base/output.h"
#include "lib/base/text.h"
#include "lib/jobs/partial_injection.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestRefusal = 400;

Result<Json> submit_trial(const Kubectl& kubectl, const Json& pod, const char* inject) {
  return kubectl.json({"run", "whichrank-doctor", "--image=none", "--dry-run=server",
                       fmt::format("--labels={}={}", names::kInjectLabel, inject), "--overrides=" + dump_json(pod)});
}

// With more labels, if the namespace accepts none as it is.
std::vector<TrialPod> acceptable_trial_pods(const Kubectl& tenant) {
  std::vector<TrialPod> pods = trial_pods(tenant);
  const auto is_accepted = [&](const TrialPod& trial) { return bool(submit_trial(tenant, trial.pod, "disabled")); };
  if (std::ranges::any_of(pods, is_accepted)) return pods;
  const Json labels = labels_to_try(tenant);
  for (TrialPod& trial : pods) {
    for (const auto& label : labels.items()) trial.pod["metadata"]["labels"].emplace(label.key(), label.value());
  }
  return pods;
}

}  // namespace

Result<Json> submit_probe(const Kubectl& kubectl) {
  Result<Json> plain = submit_trial(kubectl, plain_trial_pod().pod, "enabled");
  if (plain) return plain;
  for (const TrialPod& trial : acceptable_trial_pods(kubectl)) {
    if (Result<Json> admitted = submit_trial(kubectl, trial.pod, "enabled")) return admitted;
  }
  return plain;
}

std::vector<AdmissionTrial> try_admission(const Kubectl& tenant) {
  const std::string where = tenant.kube_namespace.empty() ? "this namespace" : "namespace " + tenant.kube_namespace;
  std::vector<AdmissionTrial> trials;
  for (const auto& [name, pod] : acceptable_trial_pods(tenant)) {
    AdmissionTrial& trial = trials.emplace_back(AdmissionTrial{.pod = fmt::format("{} in {}", name, where)});
    const Result<Json> injected = submit_trial(tenant, pod, "enabled");
    if (injected) {
      const std::string note = json_string(*injected, {"metadata", "annotations", names::kNoteAnnotation});
      if (note.find(jobs::kRefusedIfInjected) == std::string::npos) continue;
      trial.outcome = TrialOutcome::accepted_with_less;
      trial.refusal = shorten(printable(join(split(note, '\n'), " ")), 2 * kLongestRefusal);
      continue;
    }
    trial.refusal = shorten(injected.error().message, kLongestRefusal);
    trial.outcome =
        submit_trial(tenant, pod, "disabled") ? TrialOutcome::refused_if_injected : TrialOutcome::refused_anyway;
  }
  return trials;
}

Finding judge_admission(const std::vector<AdmissionTrial>& trials) {
  const auto count = [&](TrialOutcome outcome) {
    return std::ranges::count(trials, outcome, &AdmissionTrial::outcome);
  };
  const auto harmed = std::ranges::find(trials, TrialOutcome::refused_if_injected, &AdmissionTrial::outcome);
  if (harmed != trials.end()) {
    return {
        .status = Status::fail,
        .summary =
            fmt::format("Injection gets {} of {} refused, such as {}: {}", count(TrialOutcome::refused_if_injected),
                        counted(trials.size(), "trial pod"), harmed->pod, harmed->refusal),
        .next = fmt::format("Have the policy allow the containers {} and {}, or take the label {} off the namespace.",
                            names::kPreflightContainer, names::kSidecarContainer, names::kInjectLabel)};
  }
  const auto reduced = std::ranges::find(trials, TrialOutcome::accepted_with_less, &AdmissionTrial::outcome);
  if (reduced != trials.end()) {
    return {.status = Status::warn,
            .summary = fmt::format("A policy accepts {} of {} only with a part left out, such as {}: {}",
                                   count(TrialOutcome::accepted_with_less), counted(trials.size(), "trial pod"),
                                   reduced->pod, reduced->refusal),
            .next = fmt::format("Have the policy allow the containers {} and {}.", names::kPreflightContainer,
                                names::kSidecarContainer)};
  }
  if (count(TrialOutcome::accepted) == 0) {
    return {
        .status = Status::unknown,
        .summary =
            "Every trial pod was refused, with or without injection. " + (trials.empty() ? "" : trials.front().refusal),
        .next = "Create a GPU Job there, which may be suspended, and run this again. A copy of its pod is then tried."};
  }
  return {.status = Status::pass,
          .summary = fmt::format("{} of {} were accepted with injection; any other is refused without it too.",
                                 count(TrialOutcome::accepted), counted(trials.size(), "trial pod"))};
}

}  // namespace whichrank::cli
