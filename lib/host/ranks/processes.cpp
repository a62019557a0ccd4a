#include "lib/host/ranks/processes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/ranks/child.h"
#include "lib/model/process_rank.h"
#include "lib/model/rank_set.h"

namespace whichrank::host {
namespace {

namespace fs = std::filesystem;
using Kind = KernelState::Kind;

constexpr std::size_t kMostThreads = 1024;
constexpr std::size_t kUidLength = 36;
// These only tell a rank's process from its parent.
constexpr std::array kLocalRankVariables = {"LOCAL_RANK", "JAX_PROCESS_ID"};

std::string proc_file(int pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::string proc_link(int pid, std::string_view name) {
  std::error_code ignored;
  return fs::read_symlink(fmt::format("/proc/{}/{}", pid, name), ignored);
}

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (const auto number = parse_int(entry->path().filename().native())) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

// The fields after the command's name, which may hold anything: the state, the parent, and so on.
std::vector<std::string> stat_fields(const std::string& stat) {
  const std::size_t end = stat.rfind(')');
  return end == std::string::npos ? std::vector<std::string>() : split(stat.substr(end + 1), ' ');
}

std::int64_t last_number_of(std::string_view status, std::string_view key) {
  const std::size_t start = status.find(fmt::format("\n{}:", key));
  if (start == std::string_view::npos) return 0;
  const std::string_view line = trim(status.substr(start + 1, status.find('\n', start + 1) - start - 1));
  return parse_int(line.substr(line.find_last_of(" \t") + 1)).value_or(0);
}

// Only system calls, for a forked child.
void print_file(const char* path) {
  std::array<char, 4096> buffer{};
  const int file = ::open(path, O_RDONLY | O_CLOEXEC);
  for (ssize_t count = 0; (count = ::read(file, buffer.data(), buffer.size())) > 0;) {
    if (::write(STDOUT_FILENO, buffer.data(), count) != count) return;
  }
}

void take_rank_from(const std::vector<std::string>& variables, ProcessInfo& process) {
  const auto value_of = [&](std::string_view name) -> std::optional<std::int64_t> {
    const std::string start = fmt::format("{}=", name);
    const auto found = std::ranges::find_if(variables, [&](const std::string& v) { return v.starts_with(start); });
    return found == variables.end() ? std::nullopt : parse_int(std::string_view(*found).substr(start.size()));
  };
  for (const char* name : kProcessRankVariables) {
    const std::int64_t rank = value_of(name).value_or(-1);
    if (rank < 0 || rank > kMaxRank) continue;
    process.rank = static_cast<int>(rank);
    process.rank_settings = std::to_string(rank);
    break;
  }
  for (const char* name : kLocalRankVariables) {
    if (const auto rank = value_of(name)) process.rank_settings += fmt::format("/{}", *rank);
  }
}

KernelState in_transfer(int pid, std::int64_t descriptor, std::string_view verb) {
  const std::string target = proc_link(pid, fmt::format("fd/{}", descriptor));
  if (target.starts_with("socket:")) return {Kind::blocked, fmt::format("{} a socket", verb)};
  if (target.starts_with("anon_inode:")) return {Kind::blocked, ""};
  return {Kind::busy, fmt::format("{} a {}", verb, target.starts_with("pipe:") ? "pipe" : "file")};
}

KernelState in_system_call(int pid, int thread) {
  const std::vector<std::string> words = split(proc_file(pid, fmt::format("task/{}/syscall", thread)), ' ');
  if (words.size() < 2) return {Kind::blocked, ""};
  const std::int64_t first =
      parse_int(std::string_view(words[1]).substr(std::min<std::size_t>(2, words[1].size())), 16).value_or(-1);
  switch (parse_int(words[0]).value_or(-1)) {
    case SYS_read:
    case SYS_readv:
    case SYS_pread64:
      return in_transfer(pid, first, "reading");
    case SYS_write:
    case SYS_writev:
    case SYS_pwrite64:
    case SYS_fsync:
      return in_transfer(pid, first, "writing");
    case SYS_openat:
      return {Kind::busy, "opening a file"};
    case SYS_flock:
    case SYS_fcntl:
      return {Kind::busy, "waiting for a file's lock"};
    case SYS_recvfrom:
    case SYS_recvmsg:
      return {Kind::blocked, "reading a socket"};
    case SYS_connect:
      return {Kind::blocked, "connecting a socket"};
    case SYS_wait4:
    case SYS_waitid:
      return {Kind::busy, "waiting for a child process"};
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return {Kind::busy, "sleeping"};
    case SYS_pselect6:  // time.sleep before Python 3.11 watches no descriptor
      return first == 0 ? KernelState{Kind::busy, "sleeping"} : KernelState{Kind::blocked, ""};
    default:
      return {Kind::blocked, ""};
  }
}

char state_of(int pid, int thread) {
  const std::vector<std::string> fields = stat_fields(proc_file(pid, fmt::format("task/{}/stat", thread)));
  return fields.empty() ? 'R' : fields[0][0];
}

}  // namespace

std::optional<ProcessInfo> read_process(int pid) {
  constexpr std::size_t kUserTime = 11;
  constexpr std::size_t kSystemTime = 12;
  const std::vector<std::string> stat = stat_fields(proc_file(pid, fmt::format("task/{}/stat", pid)));
  if (stat.size() <= kSystemTime || stat[0] == "Z") return std::nullopt;
  const std::string status = proc_file(pid, "status");
  const std::int64_t inner_pid = last_number_of(status, "NSpid");
  ProcessInfo process{.pid = pid,
                      .inner_pid = inner_pid > 0 ? static_cast<int>(inner_pid) : pid,
                      .parent = static_cast<int>(parse_int(stat[1]).value_or(0)),
                      .uid = static_cast<unsigned>(last_number_of(status, "Uid")),
                      .gid = static_cast<unsigned>(last_number_of(status, "Gid")),
                      .runs = parse_int(stat[kUserTime]).value_or(0) + parse_int(stat[kSystemTime]).value_or(0) +
                              last_number_of(status, "voluntary_ctxt_switches") +
                              last_number_of(status, "nonvoluntary_ctxt_switches")};
  process.is_python = fs::path(proc_link(pid, "exe")).filename().native().find("python") != std::string::npos;
  return process;
}

void read_rank_variables(ProcessInfo& process, Seconds time_limit) {
  const std::string path = fmt::format("/proc/{}/environ", process.pid);
  const Result<ChildOutcome> child = run_in_child([&] { print_file(path.c_str()); }, time_limit);
  if (!child) return;
  process.is_memory_locked = !child->has_ended && child->output.empty();
  take_rank_from(split(child->output, '\0'), process);
}

std::vector<std::string> open_files_of(int pid) {
  std::vector<std::string> paths;
  for (const int descriptor : numbers_in(fmt::format("/proc/{}/fd", pid)))
    paths.push_back(proc_link(pid, fmt::format("fd/{}", descriptor)));
  return paths;
}

bool is_privileged(int pid) {
  const auto bounds = parse_int(value_of(proc_file(pid, "status"), "CapBnd:"), 16);
  return !bounds || (*bounds >> CAP_SYS_ADMIN & 1) != 0;
}

KernelState read_kernel_state(int pid, int thread) {
  const char state = state_of(pid, thread);
  if (state == 'T' || state == 't')
    return {Kind::stopped, state == 'T' ? "stopped by a signal" : "stopped by a debugger"};
  const auto wait_channel = [&](int id) {
    return shorten(printable(proc_file(pid, fmt::format("task/{}/wchan", id))), 40);
  };
  const std::string channel = wait_channel(thread);
  if (channel.find("refrigerator") != std::string::npos || channel.find("freezer") != std::string::npos) {
    return {Kind::stopped, "frozen with its cgroup"};
  }

  std::vector<int> threads = numbers_in(fmt::format("/proc/{}/task", pid));
  threads.resize(std::min(threads.size(), kMostThreads));
  threads.insert(threads.begin(), thread);
  for (const int id : threads) {
    if (state_of(pid, id) != 'D') continue;
    const std::string doing = fmt::format("in uninterruptible I/O ({})", wait_channel(id));
    if (id == thread) return {Kind::busy, doing, true};
    return {state == 'R' ? Kind::running : Kind::blocked, "with a thread " + doing, true};
  }
  return state == 'R' ? KernelState() : in_system_call(pid, thread);
}

// The first counts, since a pod that manages its own cgroups can name the later folders as it likes.
std::string pod_uid_in(std::string_view cgroups) {
  for (std::size_t at = cgroups.find("pod"); at != std::string_view::npos; at = cgroups.find("pod", at + 1)) {
    std::string uid(cgroups.substr(at + std::string_view("pod").size(), kUidLength));
    std::ranges::replace(uid, '_', '-');  // as systemd's driver writes it
    if (uid.size() == kUidLength && uid.find_first_not_of("0123456789abcdef-") == std::string::npos) return uid;
  }
  return "";
}

std::string pod_uid_of(int pid) { return pod_uid_in(proc_file(pid, "cgroup")); }

std::map<std::string, std::vector<int>> processes_by_pod() {
  std::map<std::string, std::vector<int>> pods;
  for (const int pid : numbers_in("/proc")) {
    if (std::string uid = pod_uid_of(pid); !uid.empty()) pods[std::move(uid)].push_back(pid);
  }
  return pods;
}

}  // namespace whichrank::host
