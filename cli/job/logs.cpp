#include "cli/job/logs.h"

#include <algorithm>
#include <atomic>
#include <optional>
#include <set>
#include <thread>

#include "lib/base/text.h"
#include "lib/jobs/pod.h"
#include "lib/jobs/pod_status.h"
#include "lib/model/names.h"

namespace whichrank::cli {
namespace {

constexpr std::size_t kLongestExcuse = 200;

bool failed_in(const Json& status, std::string_view state) {
  return json_int(status, {state, "terminated", "exitCode"}) != 0;
}

}  // namespace

std::string LogName::path() const { return pod + "/" + container + (previous ? ".previous.log" : ".log"); }

std::vector<LogName> logs_of(const Json& pod) {
  const std::string name = json_string(pod, {"metadata", "name"});
  const std::set<std::string> wanted = jobs::job_containers(pod);
  std::vector<LogName> logs;
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& status : json_array(pod, {"status", list})) {
      const std::string container = json_string(status, {"name"});
      if (container == names::kPreflightContainer || container == names::kSidecarContainer) continue;
      const bool is_waiting = !json_at(status, {"state", "waiting"}).is_null();
      const bool is_down = failed_in(status, is_waiting ? "lastState" : "state");
      // A helper's errors are not the job's, unless it is what keeps the pod from running.
      const bool is_init = list[0] == 'i';
      const bool matters = is_down && (is_init || json_string(pod, {"status", "phase"}) == "Failed");
      if (!wanted.contains(container) && !matters) continue;
      // The kubelet makes these two states up, and has no log for them.
      const std::string last_reason = json_string(status, {"lastState", "terminated", "reason"});
      const bool is_made_up = last_reason == jobs::kRestartingAll || last_reason == jobs::kContainerMissing;
      if (failed_in(status, "lastState") && !is_made_up) logs.push_back({name, container, true});
      if (!is_waiting) logs.push_back({name, container, false});
    }
  }
  return logs;
}

LogSource logs_from(const Kubectl& kubectl) {
  return [kubectl](const LogName& log, const Sink& sink) -> Result<> {
    std::vector<std::string> arguments{"logs", "pod/" + log.pod, "--container=" + log.container, "--timestamps"};
    if (log.previous) arguments.emplace_back("--previous");
    // A kubelet that has lost a log says so in its place, with no time stamp and no error.
    std::optional<std::string> excuse;
    bool is_first = true;
    Result<> read = kubectl.stream(arguments, [&](std::string_view bytes) {
      const bool is_excuse = bytes.starts_with("unable to retrieve container logs") || bytes.starts_with("failed to ");
      if (is_first && is_excuse) excuse = shorten(printable(bytes), kLongestExcuse);
      is_first = false;
      if (!excuse) sink(bytes);
    });
    return excuse ? Error{"the kubelet: " + *excuse} : std::move(read);
  };
}

void for_each_pod(std::size_t count, std::size_t at_once, const std::function<void(std::size_t)>& work) {
  std::atomic<std::size_t> next = 0;
  std::vector<std::jthread> workers(std::min(count, at_once));
  for (std::jthread& worker : workers) {
    worker = std::jthread([&] {
      for (std::size_t i = next++; i < count; i = next++) work(i);
    });
  }
}

}  // namespace whichrank::cli
