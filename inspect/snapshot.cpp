#include "inspect/snapshot.h"

#include <elf.h>
#include <fmt/core.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <filesystem>
#include <future>
#include <optional>
#include <thread>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::inspect {
namespace {

constexpr std::size_t kMostStackBytes = 256 << 10;
constexpr std::chrono::milliseconds kLongestWaitForStop{500};
constexpr std::chrono::seconds kLongestAttachment{1};

#if defined(__x86_64__)
constexpr int kStackPointer = 7;
constexpr Address kRedZoneBytes = 128;  // a function may keep saved registers this far below the stack pointer

Snapshot from_registers(const user_regs_struct& r) {
  Snapshot snapshot{.pc = r.rip};
  int number = 0;
  for (const Address value : {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
                              r.r13, r.r14, r.r15, r.rip}) {
    snapshot.registers[number++] = value;
  }
  return snapshot;
}
#elif defined(__aarch64__)
constexpr int kStackPointer = 31;
constexpr Address kRedZoneBytes = 0;

Snapshot from_registers(const user_regs_struct& r) {
  Snapshot snapshot{.pc = r.pc, .registers = {{kStackPointer, r.sp}}};
  for (int number = 0; number < kStackPointer; ++number) snapshot.registers[number] = r.regs[number];
  return snapshot;
}
#endif

void copy_stack(int tid, Snapshot& snapshot) {
  snapshot.stack_start = snapshot.registers[kStackPointer] - kRedZoneBytes;
  snapshot.stack = read_memory(tid, snapshot.stack_start, kMostStackBytes);
}

// A thread in D cannot be stopped. One in T or t belongs to whoever stopped it.
Result<> check_states(int pid) {
  std::error_code error;
  for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", pid), error), end; task != end;
       task.increment(error)) {
    const std::string stat = read_file(task->path() / "stat").value_or("");
    const std::size_t name_end = stat.rfind(") ");
    if (name_end == std::string::npos) continue;
    if (const char state = stat[name_end + 2]; state == 'D' || state == 'T' || state == 't')
      return Error{fmt::format("thread {} is in state {}", task->path().filename().string(), state)};
  }
  return {};
}

// /proc/PID/task/TID/syscall: "running", or the call's number (-1 for none), its arguments, SP and PC.
struct SystemCall {
  std::vector<std::string> fields;

  bool is_running() const { return fields.size() < 3; }
  Address hex(std::size_t field) const { return std::strtoull(fields[field].c_str(), nullptr, 16); }
};

Result<SystemCall> system_call_of(const std::string& task) {
  const Result<std::string> text = read_file(task + "/syscall");
  if (!text) return text.error();
  return SystemCall{split(*text, ' ')};
}

// After a stop, the kernel starts these calls again. Others, such as epoll_wait, may fail with EINTR.
bool restarts_unnoticed(const std::string& task, const SystemCall& call) {
  switch (parse_int(call.fields[0]).value_or(-1)) {
#ifdef __x86_64__
    case SYS_poll:
    case SYS_select:
#endif
    case SYS_futex:
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_ppoll:
    case SYS_pselect6:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_sched_yield:
    case SYS_restart_syscall:  // one of the above with a timeout, after an earlier stop
      return true;
    case SYS_read: {
      std::error_code error;
      const auto file = std::filesystem::read_symlink(fmt::format("{}/fd/{}", task, call.hex(1)), error);
      return file.string().starts_with("pipe:");
    }
    default:
      return false;
  }
}

// Kills this program unless it is destroyed in time. SIGKILL also ends a program that is itself stopped.
class KillTimer {
 public:
  explicit KillTimer(std::chrono::seconds delay) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = SIGKILL;
    const itimerspec once{.it_value = {.tv_sec = delay.count()}};
    is_set_ = ::timer_create(CLOCK_MONOTONIC, &event, &timer_) == 0 && ::timer_settime(timer_, 0, &once, nullptr) == 0;
  }
  KillTimer(const KillTimer&) = delete;
  KillTimer& operator=(const KillTimer&) = delete;
  ~KillTimer() {
    if (is_set_) ::timer_delete(timer_);
  }

  explicit operator bool() const { return is_set_; }

 private:
  timer_t timer_{};
  bool is_set_ = false;
};

// The signal that the stop intercepted, or 0. Empty if the thread did not stop.
std::optional<long> wait_for_stop(int tid) {
  const auto deadline = std::chrono::steady_clock::now() + kLongestWaitForStop;
  do {
    // With WNOWAIT the kernel keeps an intercepted signal, and delivers it if this program dies.
    siginfo_t stop{};
    if (::waitid(P_PID, tid, &stop, WSTOPPED | WNOHANG | WNOWAIT | __WALL) != 0) break;
    if (stop.si_pid != 0) return stop.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : stop.si_status;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  } while (std::chrono::steady_clock::now() < deadline);
  return std::nullopt;
}

std::optional<Snapshot> stop_and_copy(const std::string& task, int tid) {
  // Read last, to leave a running thread the least time to enter a call that would notice.
  const Result<SystemCall> call = system_call_of(task);
  if (!call || !(call->is_running() || restarts_unnoticed(task, *call))) return std::nullopt;
  if (::ptrace(PTRACE_SEIZE, tid, nullptr, nullptr) != 0 || ::ptrace(PTRACE_INTERRUPT, tid, nullptr, nullptr) != 0)
    return std::nullopt;
  const std::optional<long> signal = wait_for_stop(tid);
  if (!signal) return std::nullopt;
  std::optional<Snapshot> snapshot;
  user_regs_struct registers{};
  iovec buffer{&registers, sizeof registers};
  if (::ptrace(PTRACE_GETREGSET, tid, long{NT_PRSTATUS}, &buffer) == 0 && buffer.iov_len == sizeof registers) {
    snapshot = from_registers(registers);
    copy_stack(tid, *snapshot);
  }
  ::ptrace(PTRACE_DETACH, tid, nullptr, *signal);
  return snapshot;
}

std::optional<Snapshot> copy_while_stopped(const std::string& task, int tid) {
  const KillTimer timer(kLongestAttachment);
  if (!timer) return std::nullopt;
  // PTRACE_DETACH fails on a thread that has not stopped. The tracer is a thread of its own, whose end always detaches.
  return std::async(std::launch::async, stop_and_copy, task, tid).get();
}

Result<Snapshot> copy_without_stop(const std::string& task, int tid) {
  const Result<SystemCall> call = system_call_of(task);
  if (!call) return call.error();
  if (call->is_running()) return Error{fmt::format("thread {} is running, and could not be stopped", tid)};
  const std::size_t last = call->fields.size() - 1;
  Snapshot snapshot{.pc = call->hex(last), .registers = {{kStackPointer, call->hex(last - 1)}}};
  copy_stack(tid, snapshot);
  if (system_call_of(task).value_or({}).fields != call->fields)
    return Error{fmt::format("thread {} moved on while its stack was read", tid)};
  return snapshot;
}

}  // namespace

Result<Snapshot> take_snapshot(int pid, int tid) {
  const std::string task = fmt::format("/proc/{}/task/{}", pid, tid);
  if (::access(task.c_str(), F_OK) != 0) return Error{fmt::format("process {} has no thread {}", pid, tid)};
  if (const Result<> states = check_states(pid); !states) return states.error();
  if (std::optional<Snapshot> snapshot = copy_while_stopped(task, tid)) return std::move(*snapshot);
  return copy_without_stop(task, tid);
}

}  // namespace whichrank::inspect
