#include "cli/cluster/pod_stacks.h"

#include "cli/cluster/objects.h"
#include "cli/job/logs.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

// Only the sidecar's flags that bear on stacks. With --injected, one that is too old to know ours would never exit.
std::vector<std::string> flags_for_stacks(const Json& sidecar) {
  std::vector<std::string> flags;
  bool is_folder = false;
  for (const char* list : {"command", "args"}) {
    for (const Json& item : json_array(sidecar, {list})) {
      const std::string word = json_string(item, {});
      if (is_folder) flags.push_back("--counters=" + word);
      if (word == "--no-quotes" || word.starts_with("--counters=")) flags.push_back(word);
      is_folder = word == "--counters";
    }
  }
  return flags;
}

Result<Activity> ask_pod(const Kubectl& kubectl, const Json& pod) {
  const std::string phase = json_string(pod, {"status", "phase"}, "Pending");
  if (phase != "Running") return Error{"the pod's phase is " + phase};
  const Json& sidecar = sidecar_of(pod);
  if (sidecar.is_null())
    return Error{"the pod has no whichrank sidecar to ask; `diagnose` shows the stacks of a stall"};

  std::vector<std::string> words{
      "exec", name_of(pod), "-c", names::kSidecarContainer, "--", "whichrank-sidecar", "--print-stacks"};
  for (std::string& flag : flags_for_stacks(sidecar)) words.push_back(std::move(flag));
  const Result<std::string> answer = kubectl.text(words);
  if (answer) return parse_stack_answer(*answer);
  if (is_forbidden(answer.error())) return Error{"you lack the right to exec in the pod (create pods/exec)"};
  if (answer.error().message.ends_with("not expected: --print-stacks"))
    return Error{"the pod's sidecar is too old for this command; a pod keeps the release that it was created with"};
  return answer.error();
}

}  // namespace

std::vector<StackAnswer> ask_pods_for_stacks(const Kubectl& kubectl, const std::vector<Json>& pods) {
  std::vector<StackAnswer> answers(pods.size());
  for_each_pod(pods.size(), kPodsAtOnce, [&](std::size_t i) {
    answers[i] = {{.pod = name_of(pods[i]), .node = json_string(pods[i], {"spec", "nodeName"})},
                  ask_pod(kubectl, pods[i])};
  });
  return answers;
}

}  // namespace whichrank::cli
