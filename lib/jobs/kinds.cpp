#include "lib/jobs/kinds.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

constexpr std::string_view kJobSetLabel = "jobset.sigs.k8s.io/jobset-name";
constexpr std::string_view kKubeflowLabel = "training.kubeflow.org/job-name";

constexpr std::array<Kind, 12> kKinds{{
    {"job", "", "Job", "jobs.batch", "batch.kubernetes.io/job-name"},
    {"jobset", "", "JobSet", "jobsets.jobset.x-k8s.io", kJobSetLabel},
    {"trainjob", "", "TrainJob", "trainjobs.trainer.kubeflow.org", kJobSetLabel},
    {"pytorchjob", "", "PyTorchJob", "pytorchjobs.kubeflow.org", kKubeflowLabel},
    {"mpijob", "", "MPIJob", "mpijobs.kubeflow.org", kKubeflowLabel},
    {"vcjob", "vj", "Job", "jobs.batch.volcano.sh", "volcano.sh/job-name"},
    {"leaderworkerset", "lws", "LeaderWorkerSet", "leaderworkersets.leaderworkerset.x-k8s.io",
     "leaderworkerset.sigs.k8s.io/name"},
    {"raycluster", "", "RayCluster", "rayclusters.ray.io", "ray.io/cluster"},
    {"statefulset", "sts", "StatefulSet", "statefulsets.apps", ""},
    {"deployment", "deploy", "Deployment", "deployments.apps", ""},
    {"group", "", "Group", "", names::kJobLabel},
    {"pod", "po", "Pod", "pods", ""},
}};

bool is_called(const Kind& kind, const std::string& word) {
  std::string singular(kind.resource);
  if (const std::size_t dot = singular.find('.'); dot != std::string::npos) singular.erase(dot - 1, 1);
  return word == kind.word || word == std::string(kind.word) + "s" || word == kind.short_word ||
         word == kind.resource || word == singular;
}

// Nothing else may reach a selector or a command line.
bool is_name(std::string_view name) {
  const auto is_alphanumeric = [](unsigned char c) { return std::isalnum(c) != 0; };
  return !name.empty() && name.size() <= 253 && is_alphanumeric(name.front()) &&
         std::ranges::all_of(name, [&](char c) { return is_alphanumeric(c) || c == '-' || c == '.' || c == '_'; });
}

}  // namespace

std::span<const Kind> all_kinds() { return kKinds; }

std::string JobName::selector() const {
  if (kind->kind == "StatefulSet") return "statefulset.kubernetes.io/pod-name";
  if (kind->kind == "Deployment") return "pod-template-hash";
  return kind->label.empty() ? "" : std::string(kind->label) + "=" + name;
}

std::optional<JobName> parse_job_name(std::string_view text) {
  const std::size_t slash = text.find('/');
  if (slash == 0 || slash == std::string_view::npos || !is_name(text.substr(slash + 1))) return std::nullopt;
  std::string word(text.substr(0, slash));
  std::ranges::transform(word, word.begin(), [](unsigned char c) { return std::tolower(c); });
  for (const Kind& kind : kKinds) {
    if (is_called(kind, word)) return JobName{&kind, std::string(text.substr(slash + 1))};
  }
  return std::nullopt;
}

}  // namespace whichrank::jobs
