// `whichrank run`. This process stands in for the job, and does nothing else: the watcher and the relay are processes
// of their own. Whatever part cannot start, the command still does.

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <filesystem>

#include "cli/commands/commands.h"
#include "cli/run/private_folder.h"
#include "cli/run/watcher.h"
#include "lib/base/daemon.h"
#include "lib/base/text.h"
#include "lib/host/installed.h"
#include "lib/model/counter_file.h"
#include "lib/model/exit_codes.h"

namespace whichrank::cli {
namespace {

// Under a lower `ulimit -u`, our ten or so processes and threads could be the ones that the job lacks.
constexpr rlim_t kLeastProcessLimit = 128;

// Before the job starts, other signals end us as they would end it. A standard error that is gone or full must not.
void say_before_start(const std::string& text) {
  const sighandler_t on_broken_pipe = ::signal(SIGPIPE, SIG_IGN);
  const sighandler_t on_full_file = ::signal(SIGXFSZ, SIG_IGN);
  log(text);
  ::signal(SIGPIPE, on_broken_pipe);
  ::signal(SIGXFSZ, on_full_file);
}

// Our descriptors must not take the number of a standard one that is closed. The job finds it closed again.
void hold_closed_descriptors() {
  for (const int descriptor : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (::fcntl(descriptor, F_GETFD) < 0) ::open("/dev/null", O_RDWR | O_CLOEXEC);
  }
}

// Empty if the command may start.
std::optional<int> run_preflight(const std::string& mode) {
  if (mode == "off" || parse_int(environment("SLURM_LOCALID")) > 0) return std::nullopt;
  const std::string program = host::find_program("whichrank-preflight");
  const Descriptor summary(::memfd_create("preflight", 0));
  const std::string summary_path = fmt::format("/proc/self/fd/{}", summary.get());
  const sighandler_t on_child = ::signal(SIGCHLD, SIG_DFL);
  const Helper preflight = start_helper({summary.get()}, [&](int /*socket*/) {
    // The memory sweep is left out, because another job on this machine may want that memory.
    ::execl(program.c_str(), program.c_str(), ("--mode=" + mode).c_str(), "--skip=gpu-memory",
            ("--termination-log=" + summary_path).c_str(), nullptr);
  });
  int status = 0;
  if (preflight) ::waitpid(preflight.pid, &status, 0);
  ::signal(SIGCHLD, on_child);

  const std::string said(trim(read_file(summary_path).value_or("")));
  const char* const silence = program.empty() ? "is not installed" : "gave no result";
  if (said.empty()) say_before_start(fmt::format("This node is not checked: whichrank-preflight {}.", silence));
  for (const std::string& line : split(said.empty() ? "" : "Preflight: " + said, '\n')) say_before_start(line);
  const int code = WIFEXITED(status) ? WEXITSTATUS(status) : 0;
  if (code != kExitNodeFault && code != kExitJobFault) return std::nullopt;
  say_before_start("The command was not started. To start it anyway, use --preflight=observe.");
  return code;
}

// Returns why the job does not get the plugin, or "".
std::string offer_plugin(const std::string& mode, const Result<PrivateFolder>& counters) {
  const std::string plugin = host::installed_file(counter_file::kPluginName);
  if (mode == "disabled") return "the plugin is disabled";
  if (plugin.empty()) return "the plugin is not installed";
  if (::getenv("NCCL_PROFILER_PLUGIN") != nullptr) return "NCCL_PROFILER_PLUGIN is set";
  ::setenv("NCCL_PROFILER_PLUGIN", plugin.c_str(), 1);
  // With nowhere to count, the plugin still gives us leave to read the ranks' stacks.
  ::setenv(counter_file::kFolderVariable, counters ? counters->path.c_str() : "/dev/null", 1);
  ::setenv(counter_file::kTracerVariable, std::to_string(::getpid()).c_str(), 1);
  if (mode == "kernels") ::setenv(counter_file::kKernelEventsVariable, "1", 1);
  return counters ? "" : "whichrank " + counters.error().message;
}

// Empty for a job that has no other member.
std::string shared_folder(const RunOptions& options) {
  if (!options.folder.empty() || parse_int(environment("SLURM_STEP_NUM_TASKS")) <= 1) return options.folder;
  return std::filesystem::path(environment("SLURM_SUBMIT_DIR")) / ".whichrank" /
         fmt::format("{}.{}", environment("SLURM_JOB_ID"), environment("SLURM_STEP_ID"));
}

// Why we cannot stay beside the job; or empty.
std::string why_no_room() {
  if (rlimit limit{}; ::getrlimit(RLIMIT_NPROC, &limit) == 0 && limit.rlim_cur < kLeastProcessLimit)
    return fmt::format("ulimit -u is below {}", kLeastProcessLimit);
  return ::access("/proc/self/fd", R_OK) == 0 ? "" : "/proc is not mounted";
}

// Returns waitpid's status, or nothing if the job could not be started as our child.
std::optional<int> run_watched(const RunOptions& options, const InheritedSignals& signals) {
  const Result<PrivateFolder> folder = make_private_folder();
  WatcherOptions watching{.command = options.command,
                          .private_folder = folder ? folder->path : "",
                          .shared_folder = shared_folder(options),
                          .why_uncounted = offer_plugin(options.plugin, folder),
                          .may_idle = options.workload == "service",
                          .alarm_seconds = Seconds(options.alarm_seconds),
                          .rule_files = options.rule_files,
                          .record = side_file_named(options.record),
                          .events = side_file_named(options.events)};
  OutputRoutes output(!watching.shared_folder.empty() || watching.keeps_files());
  const Helper watcher = start_watcher(watching, output.taps());
  watching.record.inherited = Descriptor();
  watching.events.inherited = Descriptor();
  JobProcess job(options.command);
  std::optional<int> status;
  if (job.prepare(output.for_job(), signals)) {
    send_message(watcher.socket.get(), job.pid());
    // Only the job may hold what we inherited, or others would wait for us to close a pipe or release a lock.
    output.close();
    close_descriptors([](int descriptor) { return ::fcntl(descriptor, F_GETFD) == 0; });
    job.release();

    const JobNews end = job.wait([&](const JobNews& news) { send_message(watcher.socket.get(), news); });
    output.flush();
    // A watcher that was stopped would hold standard error open.
    if (send_message(watcher.socket.get(), end)) ::kill(watcher.pid, SIGCONT);
    job.wait_for_hang_up(watcher.socket.get(), time_for_watcher(watching, end.status.value_or(0)));
    status = end.status;
  }
  remove_private_folder(watching.private_folder);
  return status;
}

}  // namespace

Result<int> run(const RunOptions& options) {
  hold_closed_descriptors();
  if (!options.rule_files.empty()) {
    if (const Result<diagnosis::Catalogue> checked = diagnosis::load_catalogue(options.rule_files); !checked)
      return checked.error();
  }
  std::string why_unwatched = why_no_room();
  if (why_unwatched.empty() || options.preflight == "enforce") {
    if (const std::optional<int> blocked = run_preflight(options.preflight)) return *blocked;
  }
  const InheritedSignals signals;
  if (why_unwatched.empty()) {
    if (const std::optional<int> status = run_watched(options, signals)) return end_like(*status);
    why_unwatched = "whichrank could not start its processes";
  }
  say_before_start("The command is not watched: " + why_unwatched + ".");
  become_command(options.command, signals);
}

}  // namespace whichrank::cli
