#include "lib/jobs/ownership.h"

#include <array>
#include <span>

#include "lib/base/text.h"
#include "lib/model/names.h"

namespace whichrank::jobs {
namespace {

// The first that is set counts.
constexpr std::array kOwnerMarks = {names::kOwnerAnnotation,
                                    "skypilot-user",
                                    "hub.jupyter.org/username",
                                    "notebooks.kubeflow.org/creator",
                                    "workflows.argoproj.io/creator-preferred-username",
                                    "workflows.argoproj.io/creator-email",
                                    "workflows.argoproj.io/creator",
                                    "user",  // also Run:ai's and KAI's
                                    "owner",
                                    names::kCreatedByAnnotation};
constexpr std::array kQueueMarks = {
    "kueue.x-k8s.io/queue-name", "kueue.x-k8s.io/local-queue-name",  "kai.scheduler/queue",      "runai/queue",
    "volcano.sh/queue-name",     "scheduling.volcano.sh/queue-name", "yunikorn.apache.org/queue"};

std::string as_short_line(const std::string& text) { return shorten(trim(printable(text)), kLongestOwner); }

// Where a system writes both, the annotation has the name as it is, and the label an escaped form.
std::string first_mark(const PodMarks& pod, std::span<const char* const> keys) {
  for (const char* key : keys) {
    for (const std::string& value : {pod.annotation(key), pod.label(key)}) {
      if (std::string line = value.empty() ? "" : as_short_line(value); !line.empty()) return line;
    }
  }
  return "";
}

}  // namespace

std::string owner_of(const PodMarks& pod) {
  if (std::string owner = first_mark(pod, kOwnerMarks); !owner.empty()) return owner;
  const std::string account = json_string(pod.pod(), {"spec", "serviceAccountName"});
  return account.empty() || account == "default" ? "" : as_short_line("serviceaccount/" + account);
}

std::string queue_of(const PodMarks& pod) {
  if (std::string queue = first_mark(pod, kQueueMarks); !queue.empty()) return queue;
  // These common words name a queue only to their own schedulers.
  const std::string scheduler = json_string(pod.pod(), {"spec", "schedulerName"});
  if (scheduler == "runai-scheduler" || scheduler == "kai-scheduler") return as_short_line(pod.label("project"));
  return scheduler == "yunikorn" ? as_short_line(pod.label("queue")) : "";
}

}  // namespace whichrank::jobs
