#include "cli/run/watcher.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <future>
#include <ranges>

#include "cli/run/job_output.h"
#include "cli/run/private_folder.h"
#include "cli/run/run_judge.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/host/ranks/stack_reader.h"
#include "lib/monitor/rank_monitor.h"
#include "lib/rules/load.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kJudgeInterval = 0.1s;
constexpr Seconds kWriteInterval = 1s;
constexpr Seconds kProbeInterval = 0.5s;
constexpr Seconds kStacksTimeLimit = 10s;
constexpr Seconds kSharedArrivalSpan = 5s;
constexpr Seconds kPeersNewsTime = 5s;  // after our counters stand still, the leader reads the others' more often
constexpr Seconds kWaitForPeers = 2s;   // after a failure, for what the other nodes saw
constexpr Seconds kPeerPoll = 0.25s;
constexpr Seconds kTimeAfterSuccess = 0.5s;
constexpr Seconds kTimeAfterFailure = 4s;

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

// Ranks that are told to end print tracebacks, lose their peers and crash. That is no failure of the job.
bool only_obeyed(const JobEnd& end, const Verdict& verdict) {
  constexpr std::array<std::string_view, 6> kReasonsOfShutdown = {reasons::kProcessKilled,    reasons::kProcessCrashed,
                                                                  reasons::kPeerLost,         reasons::kUnrecognized,
                                                                  reasons::kRendezvousFailed, "ApplicationError"};
  return end.was_stopped && (WIFSIGNALED(end.status) || std::ranges::count(kReasonsOfShutdown, verdict.reason) > 0);
}

// The judge takes each member for a pod.
std::string with_node_names(std::string text, const Members& members) {
  for (const auto& [name, member] : std::views::reverse(members)) {
    for (const auto& [pod, node] : {std::pair("pod ", "node "), std::pair("Pod ", "Node ")}) {
      for (std::size_t at = 0; (at = text.find(pod + name, at)) != std::string::npos;)
        text.replace(at, (pod + name).size(), node + member.node);
    }
  }
  return text;
}

// One member of a job: it tells the others what it sees, and judges the job if it leads.
class Watcher {
 public:
  Watcher(const WatcherOptions& options, const diagnosis::Catalogue& catalogue, const std::vector<OutputTap>& taps,
          pid_t job, int messages)
      : options_(options),
        catalogue_(catalogue),
        is_alone_(options.shared_folder.empty()),
        own_name_(fmt::format("{}.{}", host_name(), ::getpid())),
        output_(catalogue, is_alone_ ? "" : own_name_, taps, messages),
        judge_(catalogue, {options.is_service, options.alarm_seconds}),
        monitor_({.counters = options.private_folder,
                  .why_uncounted = options.why_uncounted,
                  .read_stacks = std::bind_front(&Watcher::read_stacks, job, host::PySpy{host::find_py_spy()}),
                  .probe_interval = kProbeInterval,
                  .arrival_span = is_alone_ ? 0s : kSharedArrivalSpan}) {}

  void run(std::future<JobEnd>& end) {
    join_folder();
    while (end.wait_for(kJudgeInterval) != std::future_status::ready) watch(monitor_.reading());
    finish(end.get());
  }

 private:
  static Result<Activity> read_stacks(pid_t job, const host::PySpy& spy, const StackQuery& query,
                                      const std::stop_token& /*stop*/) {
    std::vector<int> pids = host::descendants_of(job);
    pids.insert(pids.begin(), job);
    return host::read_stacks(pids, query, spy, kStacksTimeLimit);
  }

  void join_folder() {
    if (!is_alone_) {
      const Result<> joined = folder_.emplace(options_.shared_folder, own_name_).join(own_);
      if (joined) return;
      output_.say(joined.error().message + ". This node is judged alone; name a shared folder with --folder.");
      is_alone_ = true;
      folder_.reset();
    }
    if (!options_.private_folder.empty()) folder_.emplace(options_.private_folder, own_name_);
  }

  void write() {
    own_.written_at = wall_now();
    if (is_alone_) return;
    const Result<> written = folder_->write(own_);
    if (!written && !std::exchange(has_complained_, true)) output_.say(written.error().message);
  }

  Members members() {
    Members members = is_alone_ ? Members() : folder_->read();
    members.insert_or_assign(own_name_, own_);
    return members;
  }

  void watch(const RankMonitor::Reading& reading) {
    const bool is_news = std::exchange(news_, reading.news) != reading.news;
    const bool is_due = is_news || wall_now() - own_.written_at >= kWriteInterval;
    if (is_due) {
      if (reading.activity) own_.activity = *reading.activity;
      has_seen_calls_ |= reading.moved_at.has_value();
      output_.describe(own_, !is_alone_);
      write();
      leads_ = is_alone_ || folder_->leads();
    }
    const bool awaits_others =
        !is_alone_ && own_.activity && own_.activity->is_overdue && own_.activity->still_for < kPeersNewsTime;
    if (!leads_ || (!is_due && !awaits_others)) return;
    for (const std::string& line : judge_.update(members(), both_clocks())) output_.say(line);
    if (is_due && folder_) folder_->write_map(judge_.map());
  }

  void finish(const JobEnd& end) {
    own_.exit_code = end.exit_code();
    if (own_.exit_code != 0) {
      output_.finish();
      output_.describe(own_, true);
    }
    write();
    if (!is_alone_ && leads_) folder_->write_end();  // a member that runs on leads next, and writes the map again
    if (own_.exit_code == 0) return;
    if (end.was_stopped && only_obeyed(end, judge_failure(catalogue_, {{own_name_, own_}}))) return;
    if (!is_alone_ && !claim_verdict()) return;
    const bool has_verdict = tell_failure();
    if (!is_alone_) folder_->close_claim(has_verdict);
  }

  // Only the member that holds the claim reads the others' files. The rest wait for it, since their exit may end the
  // step.
  bool claim_verdict() {
    const SteadyTime deadline = steady_now() + kTimeAfterFailure;
    RunFolder::Claim claim = folder_->claim();
    for (; claim == RunFolder::Claim::held_by_another && steady_now() < deadline; claim = folder_->claim())
      sleep_for(kPeerPoll);
    return claim == RunFolder::Claim::ours;
  }

  bool tell_failure() {
    Members all = members();
    const auto runs = [](const Member& member) { return !member.exit_code && is_heard(member); };
    for (const SteadyTime deadline = steady_now() + kWaitForPeers;
         steady_now() < deadline && std::ranges::any_of(std::views::values(all), runs); all = members()) {
      sleep_for(kPeerPoll);
    }
    Verdict verdict = judge_failure(catalogue_, all);
    const std::string missed = output_.what_was_missed();
    if (!verdict.failed()) {
      if (has_seen_calls_ && !missed.empty())
        output_.say(fmt::format("The job exited with {}. {}", *own_.exit_code, missed));
      return false;
    }
    if (!missed.empty()) verdict.notes.push_back(missed);
    output_.say(with_node_names(std::string(trim(to_text(verdict, false))), all));
    return true;
  }

  const WatcherOptions& options_;
  const diagnosis::Catalogue& catalogue_;
  bool is_alone_;
  const std::string own_name_;
  std::optional<RunFolder> folder_;
  JobOutput output_;
  RunJudge judge_;
  const RankMonitor monitor_;
  Member own_{.node = host_name()};
  std::uint64_t news_ = 0;
  bool leads_ = true;
  bool has_complained_ = false;
  bool has_seen_calls_ = false;
};

// A thread that is stuck on a hung mount outlives the process, and would hold the job's standard error and our socket
// open. So the first thread does nothing that can hang, and closes them before it exits.
[[noreturn]] void watch_job(const WatcherOptions& options, const std::vector<OutputTap>& taps, int socket) {
  ::setsid();  // it outlives a kill of the job's process group, to remove the private folder
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  // The counters take two descriptors for each rank.
  if (rlimit files{}; ::getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    ::setrlimit(RLIMIT_NOFILE, &files);
  }
  const int messages = ::fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  close_descriptors([](int descriptor) { return descriptor == STDERR_FILENO; });

  // Without the job's words, `pkill -f train.py` does not take it for the job.
  for (char** word = options.command; *word != nullptr; ++word) std::fill_n(*word, std::strlen(*word), '\0');
  const std::optional<pid_t> job = receive_message<pid_t>(socket, Seconds::max());
  if (!job) ::_exit(0);

  std::promise<JobEnd> job_end;
  std::thread([&, end = job_end.get_future()]() mutable {
    remove_abandoned_folders();
    const Result<diagnosis::Catalogue> catalogue = diagnosis::load_catalogue(options.rule_files);
    if (!catalogue) ::_exit(1);
    Watcher watcher(options, *catalogue, taps, *job, messages);
    watcher.run(end);
    ::_exit(0);
  }).detach();

  while (!is_hung_up(socket)) {
    const std::optional<JobEnd> end = receive_message<JobEnd>(socket, Seconds::max());
    if (!end) continue;
    if (end->status == 0 && options.shared_folder.empty()) break;
    job_end.set_value(*end);
  }
  ::close(messages);
  remove_private_folder(options.private_folder);
  ::close(socket);
  ::_exit(0);
}

}  // namespace

Helper start_watcher(const WatcherOptions& options, const std::vector<OutputTap>& taps) {
  std::vector<int> kept{STDERR_FILENO};
  for (const OutputTap& tap : taps) kept.push_back(tap.descriptor.get());
  return start_helper(kept, [&](int socket) { watch_job(options, taps, socket); });
}

Seconds time_for_watcher(const JobEnd& end) { return end.status == 0 ? kTimeAfterSuccess : kTimeAfterFailure; }

}  // namespace whichrank::cli
