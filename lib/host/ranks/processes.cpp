#include "lib/host/ranks/processes.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/ranks/child.h"
#include "lib/host/ranks/proc_files.h"
#include "lib/model/process_rank.h"
#include "lib/model/rank_set.h"

namespace whichrank::host {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t kUidLength = 36;
// These only tell a rank's process from its parent.
constexpr std::array kLocalRankVariables = {"LOCAL_RANK", "JAX_PROCESS_ID"};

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

}  // namespace

bool is_pods_own(std::string_view program) { return program == "pause" || program == "whichrank-sidecar"; }

std::optional<ProcessInfo> read_process(int pid) {
  constexpr std::size_t kUserTime = 11;
  constexpr std::size_t kSystemTime = 12;
  const std::vector<std::string> stat = stat_fields(pid, pid);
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
  const std::string program = fs::path(proc_link(pid, "exe")).filename();
  process.is_python = program.find("python") != std::string::npos;
  process.is_pods_own = is_pods_own(program);
  return process;
}

void read_rank_variables(ProcessInfo& process, Seconds time_limit) {
  const std::string path = fmt::format("/proc/{}/environ", process.pid);
  const Result<ChildOutcome> child = run_in_child([&] { print_file(path.c_str()); }, time_limit);
  if (!child) return;
  process.is_memory_locked = !child->has_ended && child->output.empty();
  take_rank_from(split(child->output, '\0'), process);
}

std::optional<std::uint32_t> read_word(int pid, std::uint64_t address, Seconds time_limit) {
  std::uint32_t word = 0;
  const auto print_word = [&] {
    const iovec ours{&word, sizeof word};
    const iovec theirs{reinterpret_cast<void*>(address), sizeof word};  // NOLINT(performance-no-int-to-ptr)
    if (::process_vm_readv(pid, &ours, 1, &theirs, 1, 0) != sizeof word) return;
    if (::write(STDOUT_FILENO, &word, sizeof word) != sizeof word) ::_exit(1);
  };
  const Result<ChildOutcome> child = run_in_child(print_word, time_limit);
  if (!child || child->output.size() != sizeof word) return std::nullopt;
  std::memcpy(&word, child->output.data(), sizeof word);
  return word;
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
