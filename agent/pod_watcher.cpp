#include "agent/pod_watcher.h"

#include <fmt/core.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <future>
#include <list>

#include "agent/confined_process.h"
#include "lib/base/daemon.h"
#include "lib/base/token_bucket.h"
#include "lib/base/unix_socket.h"
#include "lib/host/installed.h"
#include "lib/model/names.h"

namespace whichrank::agent {
namespace {

constexpr Seconds kVolumeWait = 10s;
constexpr Seconds kFirstRestart = 1s;
constexpr Seconds kLongestRestart = 5min;
constexpr Seconds kLongRun = 10min;  // a watcher that lasted this long was in no crash loop
constexpr Seconds kLongestFinish = 40s;
constexpr int kCallPollMilliseconds = 10000;
// A watcher has one call open for each of output, stacks, reports and metrics, and may have just given up on others.
constexpr std::size_t kMostOpenCalls = 8;
constexpr double kCallsPerSecond = 50;

}  // namespace

PodWatcher::PodWatcher(const WatcherServices& services, LocalPod pod, protocol::WatcherSettings settings,
                       std::vector<std::string> hidden_folders, PluginVolume* volume)
    : services_(services),
      pod_(std::move(pod)),
      settings_(std::move(settings)),
      hidden_folders_(std::move(hidden_folders)),
      volume_(volume),
      calls_(services, pod_.identity),
      thread_([this](const std::stop_token& stop) {
        run(stop);
        has_stopped_ = true;
      }) {}

void PodWatcher::run(const std::stop_token& stop) {
  for (Seconds delay = kFirstRestart;; delay = std::min(2 * delay, kLongestRestart)) {
    const SteadyTime began = steady_now();
    const Result<> ran = run_once(stop);
    calls_.on_watcher_gone(!ran || !finish_.stop_requested());
    if (stop.stop_requested() || (ran && finish_.stop_requested())) return;
    services_.metrics.error("watcher", fmt::format("the watcher of pod {}/{} {}", pod_.identity.kube_namespace,
                                                   pod_.identity.pod, ran ? "has ended" : ran.error().message));
    if (steady_now() - began > kLongRun) delay = kFirstRestart;
    if (finish_.stop_requested() || !sleep_for(delay, stop)) return;
  }
}

Result<> PodWatcher::run_once(const std::stop_token& stop) {
  const Descriptor* folder = volume_ != nullptr ? volume_->folder(kVolumeWait, stop) : nullptr;
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0)
    return Error{"could not be started: " + system_error("create", "a socket").message};
  Descriptor socket(ends[0]);
  Descriptor watchers_end(ends[1]);

  constexpr int kSocket = ConfinedCommand::kFirstDescriptor;
  WatcherCommand words =
      watcher_command(pod_, settings_, folder != nullptr ? fmt::format("/proc/self/fd/{}", kSocket + 1) : "");
  words.variables.push_back(fmt::format("{}={}", protocol::kAgentSocketVariable, kSocket));
  ConfinedCommand command{.program = host::find_program(names::kSidecarContainer),
                          .arguments = std::move(words.arguments),
                          .variables = std::move(words.variables),
                          .descriptors = {watchers_end.get()},
                          .hidden_folders = hidden_folders_};
  if (folder != nullptr) command.descriptors.push_back(folder->get());
  const Result<pid_t> watcher = start_confined(command);
  if (!watcher) return Error{"could not be started: " + watcher.error().message};
  watchers_end = Descriptor();

  serve(std::move(socket), *watcher, stop);
  int status = 0;
  ::waitpid(*watcher, &status, 0);
  if (status != 0) return Error{describe_end(status)};
  return {};
}

// Until the watcher's end of the socket closes, or it has to be killed.
void PodWatcher::serve(Descriptor socket, pid_t watcher, const std::stop_token& stop) {
  const std::stop_source end_of_calls;
  std::list<std::future<void>> open_calls;
  TokenBucket allowance(kCallsPerSecond, kCallsPerSecond);
  const std::stop_callback tell_to_finish(finish_.get_token(), [watcher] { ::kill(watcher, SIGTERM); });
  const std::stop_callback end_at_once(stop, [watcher] { ::kill(watcher, SIGKILL); });
  for (SteadyTime deadline = SteadyTime::max(); socket && steady_now() < deadline;) {
    if (finish_.stop_requested()) deadline = std::min(deadline, steady_now() + kLongestFinish);
    pollfd wanted{.fd = socket.get(), .events = POLLIN};
    if (::poll(&wanted, 1, kCallPollMilliseconds) <= 0) continue;
    if (!allowance.take(steady_now())) sleep_for(Seconds(1 / kCallsPerSecond), stop);
    std::optional<std::vector<Descriptor>> streams = receive_files(socket);
    open_calls.remove_if([](const auto& call) { return call.wait_for(0s) == std::future_status::ready; });
    if (!streams || streams->size() != 1 || open_calls.size() == kMostOpenCalls) continue;
    open_calls.push_back(std::async(std::launch::async, [&, stream = std::move(streams->front())]() mutable {
      if (const auto call = protocol::LocalCall::read(std::move(stream)))
        calls_.answer(*call, end_of_calls.get_token());
    }));
  }
  ::kill(watcher, SIGKILL);  // one that is exiting keeps its own status
  end_of_calls.request_stop();
}

}  // namespace whichrank::agent
