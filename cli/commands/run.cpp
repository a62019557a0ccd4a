#include <fmt/core.h>
#include <sys/wait.h>

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "cli/commands/commands.h"
#include "cli/run/child.h"
#include "cli/run/run_judge.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/evidence/digester.h"
#include "lib/host/installed.h"
#include "lib/host/ranks/stack_reader.h"
#include "lib/model/rank_variables.h"
#include "lib/monitor/rank_monitor.h"

namespace whichrank::cli {
namespace {

namespace fs = std::filesystem;

constexpr Seconds kJudgeInterval = 0.1s;
constexpr Seconds kWriteInterval = 1s;
constexpr Seconds kProbeInterval = 0.5s;
constexpr Seconds kStacksTimeLimit = 10s;
constexpr Seconds kSharedArrivalSpan = 5s;
constexpr Seconds kWaitForPeers = 5s;  // after a failure, for what the other nodes saw
constexpr int kBlockedByNode = 91;
constexpr int kBlockedByJob = 92;
constexpr int kCannotExecute = 126;  // as a shell does
constexpr int kNotFound = 127;

void say(const std::string& text) { std::fputs(("whichrank: " + text + "\n").c_str(), stderr); }

// Empty if the command may start.
std::optional<int> run_preflight(const std::string& mode, const std::string& own_folder) {
  if (mode == "off" || parse_int(environment("SLURM_LOCALID")) > 0) return std::nullopt;
  const std::string program = host::find_program("whichrank-preflight");
  const std::string summary = own_folder + "/preflight";
  // The memory sweep takes all free memory, which another job on this machine may want at that moment.
  const Result<int> status =
      program.empty() ? Error{"whichrank-preflight is not installed"}
                      : run_quietly({program, "--mode=" + mode, "--skip=gpu-memory", "--termination-log=" + summary});
  const Result<std::string> said = status ? read_file(summary) : status.error();
  say(said ? "Preflight: " + std::string(trim(*said)) : "This node is not checked: " + said.error().message);
  const int code = status && WIFEXITED(*status) ? WEXITSTATUS(*status) : 0;
  if (code != kBlockedByNode && code != kBlockedByJob) return std::nullopt;
  say("The command was not started. To start it anyway, add --preflight=observe.");
  return code;
}

// Returns why the job does not get the plugin, or "".
std::string offer_plugin(const std::string& mode, const std::string& counters) {
  const std::string plugin = host::installed_file(counter_file::kPluginName);
  if (mode == "disabled") return "the plugin is disabled";
  if (plugin.empty()) return "the plugin is not installed";
  if (!environment("NCCL_PROFILER_PLUGIN").empty()) return "NCCL_PROFILER_PLUGIN is set";
  ::setenv("NCCL_PROFILER_PLUGIN", plugin.c_str(), 1);
  ::setenv(counter_file::kFolderVariable, counters.c_str(), 1);
  ::setenv(counter_file::kTracerVariable, std::to_string(::getpid()).c_str(), 1);
  if (mode == "kernels") ::setenv(counter_file::kKernelEventsVariable, "1", 1);
  return "";
}

// Empty for a job that has no other member.
std::string shared_folder(const RunOptions& options) {
  if (!options.folder.empty() || parse_int(environment("SLURM_STEP_NUM_TASKS")) <= 1) return options.folder;
  return fs::path(environment("SLURM_SUBMIT_DIR")) / ".whichrank" /
         fmt::format("{}.{}", environment("SLURM_JOB_ID"), environment("SLURM_STEP_ID"));
}

bool is_service(const RunOptions& options) {
  const std::string command = join(options.command, " ");
  const auto is_run = [&](const char* server) { return command.find(server) != std::string::npos; };
  return options.workload.empty() ? is_run("vllm") || is_run("sglang") : options.workload == "service";
}

std::string host_name() {
  std::array<char, 256> name{};
  ::gethostname(name.data(), name.size() - 1);
  return name.data();
}

// The command's output, which the relays' threads feed.
class Output {
 public:
  Output(const diagnosis::Catalogue& catalogue, const std::string& name)
      : digester_(catalogue, name, {.forget_when_passed = true}),
        streams_{digester_.open("stdout"), digester_.open("stderr")} {
    std::map<std::string, std::string> hints;
    for (const char* variable : rank_variables()) {
      if (std::string value = environment(variable); !value.empty()) hints[variable] = std::move(value);
    }
    digester_.set_environment(hints);
  }

  void feed(int channel, std::string_view bytes) {
    const std::lock_guard lock(mutex_);
    digester_.set_time(wall_now());
    digester_.feed(streams_.at(channel), bytes);
    const diagnosis::Advances advances = digester_.advances();
    if (std::exchange(advances_, advances.count) != advances.count && advances.training) printed_at_ = wall_now();
  }

  void close() {
    for (const std::size_t stream : streams_) digester_.close(stream);
  }

  void describe(Member& member, bool with_digest) {
    const std::lock_guard lock(mutex_);
    member.printed_at = printed_at_;
    if (with_digest) member.digest = digester_.digest();
  }

 private:
  std::mutex mutex_;
  diagnosis::Digester digester_;
  std::array<std::size_t, 2> streams_;
  std::uint64_t advances_ = 0;
  std::optional<WallTime> printed_at_;
};

// One member of a job: it runs the command, tells the others what it sees, and judges the job if it leads.
class Run {
 public:
  Run(const RunOptions& options, const diagnosis::Catalogue& catalogue, const std::string& own_folder,
      const std::string& shared)
      : options_(options),
        catalogue_(catalogue),
        own_folder_(own_folder),
        is_alone_(shared.empty()),
        folder_(is_alone_ ? own_folder : shared, fmt::format("{}.{}", host_name(), ::getpid())),
        output_(catalogue, is_alone_ ? "" : folder_.own_name()),
        judge_({is_service(options), Seconds(options.alarm_seconds)}) {}

  // Returns waitpid's status.
  int run() {
    const std::string why_uncounted = offer_plugin(options_.plugin, own_folder_);
    const Result<> started = child_.start(options_.command, std::bind_front(&Output::feed, &output_));
    if (!started) {
      const int code = errno == ENOENT ? kNotFound : kCannotExecute;
      say(started.error().message);
      return W_EXITCODE(code, 0);
    }
    const auto read_stacks = [spy = host::PySpy{host::find_py_spy()}](const StackQuery& query, const std::stop_token&) {
      return Result(host::read_stacks(host::descendants_of(::getpid()), query, spy, kStacksTimeLimit));
    };
    const RankMonitor monitor({.counters = own_folder_,
                               .why_uncounted = why_uncounted,
                               .read_stacks = read_stacks,
                               .probe_interval = kProbeInterval,
                               .arrival_span = is_alone_ ? 0s : kSharedArrivalSpan});
    // On a thread of its own, so that a shared folder that hangs does not keep signals from the command.
    std::jthread watcher([&](const std::stop_token& stop) {
      while (sleep_for(kJudgeInterval, stop)) watch(monitor.reading());
    });
    std::optional<int> status;
    while (!status) status = child_.wait(1s);
    watcher = {};
    finish(WIFEXITED(*status) ? WEXITSTATUS(*status) : 128 + WTERMSIG(*status));
    return *status;
  }

 private:
  void write() {
    own_.written_at = wall_now();
    if (is_alone_) return;
    const Result<> written = folder_.write(own_);
    if (!written && !std::exchange(has_complained_, true)) say(written.error().message);
  }

  Members members() const {
    Members members = is_alone_ ? Members() : folder_.read();
    members.insert_or_assign(folder_.own_name(), own_);
    return members;
  }

  void watch(const RankMonitor::Reading& reading) {
    const bool is_news = std::exchange(news_, reading.news) != reading.news;
    const bool is_due = is_news || wall_now() - own_.written_at >= kWriteInterval;
    if (is_due) {
      if (reading.activity) own_.activity = *reading.activity;
      output_.describe(own_, !is_alone_);
      write();
      leads_ = is_alone_ || folder_.leads();
    }
    // The other members' news comes when this one's counters stand still too.
    const bool awaits_others =
        !is_alone_ && own_.activity && own_.activity->is_overdue && own_.activity->still_for < kWaitForPeers;
    if (!leads_ || (!is_due && !awaits_others)) return;
    for (const std::string& line : judge_.update(members(), both_clocks())) say(line);
    if (is_due) folder_.write_map(judge_.map());
  }

  void finish(int exit_code) {
    output_.close();
    output_.describe(own_, true);
    own_.exit_code = exit_code;
    write();
    if (exit_code == 0 || child_.was_interrupted()) return;
    Members all = members();
    const auto runs = [](const Member& member) { return !member.exit_code && is_heard(member); };
    for (const SteadyTime limit = steady_now() + kWaitForPeers;
         steady_now() < limit && std::ranges::any_of(std::views::values(all), runs);) {
      sleep_for(0.5s);
      all = members();
    }
    const Verdict verdict = judge_failure(catalogue_, all);
    if (verdict.failed() && (is_alone_ || folder_.claim_failure(all))) say(std::string(trim(to_text(verdict, false))));
  }

  const RunOptions& options_;
  const diagnosis::Catalogue& catalogue_;
  const std::string own_folder_;
  const bool is_alone_;
  RunFolder folder_;
  Output output_;
  RunJudge judge_;
  Member own_{.node = host_name()};
  std::uint64_t news_ = 0;
  bool leads_ = false;
  bool has_complained_ = false;
  Child child_;
};

}  // namespace

Result<int> run(const RunOptions& options) {
  const Result<diagnosis::Catalogue> catalogue = diagnosis::load_catalogue(options.rule_files);
  if (!catalogue) return catalogue.error();
  std::string shared = shared_folder(options);
  std::error_code error;
  if (!shared.empty()) fs::create_directories(shared, error);
  if (error) {
    const std::string problem = fmt::format("cannot make {}: {}", printable(shared), error.message());
    if (!options.folder.empty()) return Error{problem};
    say(problem + ". Each task is judged alone; name a shared folder with --folder.");
    shared.clear();
  }

  std::string own_folder = std::string(kPrivateFolderStem) + "XXXXXX";
  if (::mkdtemp(own_folder.data()) == nullptr) return system_error("make", own_folder);
  const std::optional<int> blocked = run_preflight(options.preflight, own_folder);
  const int status = blocked ? W_EXITCODE(*blocked, 0) : Run(options, *catalogue, own_folder, shared).run();
  fs::remove_all(own_folder, error);
  return end_like(status);
}

}  // namespace whichrank::cli
