#include "lib/host/ranks/kernel_threads.h"

#include <fmt/core.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/host/node/host_fs.h"
#include "lib/host/ranks/proc_files.h"

namespace whichrank::host {
namespace {

using CallKind = KernelState::Kind;

constexpr std::size_t kMostThreads = 1024;
constexpr std::uint64_t kPthreadBytes = 2048;  // the C library's record of a thread is about so large

KernelState in_transfer(int pid, std::int64_t descriptor, std::string_view verb) {
  const std::string target = proc_link(pid, fmt::format("fd/{}", descriptor));
  if (target.starts_with("socket:")) return {CallKind::blocked, fmt::format("{} a socket", verb)};
  if (target.starts_with("anon_inode:")) return {CallKind::blocked, ""};
  return {CallKind::busy, fmt::format("{} a {}", verb, target.starts_with("pipe:") ? "pipe" : "file")};
}

KernelState in_system_call(int pid, int thread, std::string_view wait_channel) {
  const std::vector<std::string> words = split(proc_file(pid, fmt::format("task/{}/syscall", thread)), ' ');
  if (words.size() < 2) return {words.empty() ? CallKind::blocked : CallKind::running, ""};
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
      return {CallKind::busy, "opening a file"};
    case SYS_flock:
    case SYS_fcntl:
      return {.kind = CallKind::busy, .doing = "waiting for a file's lock", .awaits_file_lock = true};
    case SYS_recvfrom:
    case SYS_recvmsg:
      return {CallKind::blocked, "reading a socket"};
    case SYS_connect:
      return {CallKind::blocked, "connecting a socket"};
    case SYS_wait4:
      return {CallKind::child, "waiting for a child process", std::max(static_cast<int>(first), 0)};
    case SYS_waitid:
      return {CallKind::child, "waiting for a child process"};
    case SYS_futex:
      return {CallKind::locked, ""};
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
      return {CallKind::timer, "sleeping"};
    case SYS_pselect6:  // time.sleep before Python 3.11 watches no descriptor
      return first == 0 ? KernelState{CallKind::timer, "sleeping"} : KernelState{CallKind::blocked, ""};
    case SYS_restart_syscall:  // a call with a timeout goes on as this, once its native frames have been read
      if (wait_channel.find("nanosleep") != std::string_view::npos) return {CallKind::timer, "sleeping"};
      return {wait_channel.find("futex") != std::string_view::npos ? CallKind::locked : CallKind::blocked, ""};
    default:
      return {CallKind::blocked, ""};
  }
}

}  // namespace

std::vector<KernelThread> read_kernel_threads(int pid) {
  std::vector<KernelThread> threads;
  for (const int tid : numbers_in(fmt::format("/proc/{}/task", pid))) {
    if (threads.size() == kMostThreads) break;
    const std::string status = proc_file(pid, fmt::format("task/{}/status", tid));
    const std::size_t name_end = status.find('\n');  // the name comes first, and may hold any other line's key
    if (name_end == std::string::npos) continue;
    const std::string state(value_of(status.substr(name_end), "State:"));
    const std::int64_t inner_tid = last_number_of(status, "NSpid");
    threads.push_back({.tid = tid,
                       .inner_tid = inner_tid > 0 ? static_cast<int>(inner_tid) : tid,
                       .name = std::string(value_of(status, "Name:")),
                       .state = state.empty() ? 'R' : state[0],
                       .sleeps = last_number_of(status, "voluntary_ctxt_switches"),
                       .preemptions = last_number_of(status, "nonvoluntary_ctxt_switches")});
  }
  return threads;
}

Seconds age_of_thread(int pid, int tid) {
  constexpr std::size_t kStartTime = 19;  // in clock ticks since the boot
  const std::vector<std::string> stat = stat_fields(pid, tid);
  const std::int64_t ticks = stat.size() > kStartTime ? parse_int(stat[kStartTime]).value_or(0) : 0;
  timespec now{};
  ::clock_gettime(CLOCK_BOOTTIME, &now);
  return Seconds(now.tv_sec) + 1ns * now.tv_nsec - Seconds(ticks) / ::sysconf(_SC_CLK_TCK);
}

// A pthread_t is the address of the thread's record, in which glibc keeps the head of its list of robust mutexes.
bool has_pthread_id(int tid, std::uint64_t id) {
  std::uintptr_t head = 0;
  std::size_t size = 0;
  return id != 0 && ::syscall(SYS_get_robust_list, tid, &head, &size) == 0 && head - id < kPthreadBytes;
}

KernelState read_kernel_state(int pid, const KernelThread& thread) {
  if (thread.state == 'T') return {CallKind::stopped, "stopped by a signal"};
  if (thread.state == 't') return {CallKind::stopped, "stopped by a debugger"};
  const std::string channel = shorten(printable(proc_file(pid, fmt::format("task/{}/wchan", thread.tid))), 40);
  if (channel.find("refrigerator") != std::string::npos || channel.find("freezer") != std::string::npos)
    return {CallKind::stopped, "frozen with its cgroup"};
  if (thread.state == 'D')
    return {.kind = CallKind::busy,
            .doing = fmt::format("in uninterruptible I/O ({})", channel),
            .is_uninterruptible = true};
  return in_system_call(pid, thread.tid, channel);
}

}  // namespace whichrank::host
