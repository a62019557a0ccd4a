#include "lib/host/ranks/py_spy.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "lib/base/file.h"
#include "lib/base/json.h"
#include "lib/base/text.h"
#include "lib/host/installed.h"
#include "lib/host/ranks/child.h"

namespace whichrank::host {
namespace {

constexpr rlim_t kMostDataBytes = 128 << 20;
constexpr std::size_t kMostFramesRead = 256;
constexpr int kCannotConfine = 125;
constexpr int kCannotStart = 127;

// Everything from here to the exec runs in the child of a process with threads, so it makes only system calls.

bool enter_namespaces(int pid_namespace, const std::vector<std::string>& hidden_folders) {
  if (::setns(pid_namespace, CLONE_NEWPID) != 0 || ::unshare(CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC) != 0)
    return false;
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) return false;
  for (const std::string& folder : hidden_folders) {
    if (::mount("none", folder.c_str(), "tmpfs", MS_RDONLY, nullptr) != 0 && errno != ENOENT) return false;
  }
  return true;
}

bool drop_rights(const ProcessInfo& target) {
  if (::mount("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) != 0) return false;
  for (int capability = 0; ::prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if (capability != CAP_SYS_PTRACE && ::prctl(PR_CAPBSET_DROP, capability) != 0) return false;
  }
  __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3, .pid = 0};
  constexpr unsigned kTrace = 1U << CAP_SYS_PTRACE;
  std::array<__user_cap_data_struct, 2> sets{{{.effective = kTrace, .permitted = kTrace, .inheritable = kTrace}, {}}};
  return ::prctl(PR_SET_KEEPCAPS, 1) == 0 && ::syscall(SYS_setgroups, 0, nullptr) == 0 &&
         ::syscall(SYS_setresgid, target.gid, target.gid, target.gid) == 0 &&
         ::syscall(SYS_setresuid, target.uid, target.uid, target.uid) == 0 &&
         ::syscall(SYS_capset, &header, sets.data()) == 0 &&
         ::prctl(PR_CAP_AMBIENT, PR_CAP_AMBIENT_RAISE, CAP_SYS_PTRACE, 0, 0) == 0;
}

[[noreturn]] void become_py_spy(const PySpy& spy, const ProcessInfo& target, const char* const* arguments) {
  if (spy.is_confined && !enter_namespaces(kKeptDescriptor, spy.hidden_folders)) ::_exit(kCannotConfine);
  ::close(kKeptDescriptor);
  if (spy.is_confined) {
    // Only a child is in the new PID namespace. It is reaped here, and never left to the pod's own first process.
    const pid_t child = ::_Fork();
    if (child != 0) {
      int status = 0;
      ::_exit(child > 0 && ::waitpid(child, &status, 0) == child && WIFEXITED(status) ? WEXITSTATUS(status) : 1);
    }
    if (!drop_rights(target)) ::_exit(kCannotConfine);
  }
  const rlimit memory{kMostDataBytes, kMostDataBytes};
  const rlimit none{0, 0};
  sigset_t no_signals;
  ::sigemptyset(&no_signals);
  ::sigprocmask(SIG_SETMASK, &no_signals, nullptr);
  if (::setrlimit(RLIMIT_DATA, &memory) != 0 || ::setrlimit(RLIMIT_CORE, &none) != 0 ||
      ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0) {
    ::_exit(kCannotConfine);
  }
  ::alarm(static_cast<unsigned>(spy.time_limit.count()));
  const std::array<char*, 1> no_variables{nullptr};
  ::execve(arguments[0], const_cast<char* const*>(arguments), no_variables.data());
  ::_exit(kCannotStart);
}

std::vector<PythonThread> threads_in(const Json& dump) {
  std::vector<PythonThread> threads;
  for (const Json& entry : json_array(dump, {})) {
    PythonThread& thread =
        threads.emplace_back(PythonThread{.id = static_cast<std::uint64_t>(json_int(entry, {"thread_id"})),
                                          .inner_tid = static_cast<int>(json_int(entry, {"os_thread_id"})),
                                          .is_main = json_string(entry, {"thread_name"}) == "MainThread",
                                          .holds_gil = json_bool(entry, {"owns_gil"})});
    for (const Json& frame : json_array(entry, {"frames"})) {
      if (thread.frames.size() == kMostFramesRead) break;
      thread.frames.push_back(
          {json_string(frame, {"name"}), json_string(frame, {"filename"}), json_int(frame, {"line"})});
    }
  }
  return threads;
}

}  // namespace

Result<std::vector<PythonThread>> PySpy::dump(const ProcessInfo& process) const {
  if (program.empty()) return Error{"py-spy is not installed"};
  const std::string pid = std::to_string(is_confined ? process.inner_pid : process.pid);
  const std::array arguments{program.c_str(),    "dump",  "--nonblocking", "--json",
                             "--full-filenames", "--pid", pid.c_str(),     static_cast<const char*>(nullptr)};
  const std::string namespace_path = fmt::format("/proc/{}/ns/pid", process.pid);
  const Descriptor pid_namespace(is_confined ? ::open(namespace_path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  // Its own alarm should end it first.
  const Result<ChildOutcome> child =
      run_in_child([&] { become_py_spy(*this, process, arguments.data()); }, time_limit + 1s, pid_namespace.get());
  if (!child) return child.error();
  const Result<Json> parsed = parse_json(child->output);
  if (parsed) return threads_in(*parsed);
  if (WIFEXITED(child->status) && WEXITSTATUS(child->status) == kCannotConfine)
    return Error{"py-spy could not be confined"};
  const std::vector<std::string> lines = split(child->output, '\n');
  if (lines.empty()) return Error{"py-spy gave no answer"};
  return Error{"py-spy says: " + shorten(printable(lines.front()), 160)};
}

std::string find_py_spy() {
  const std::string own = installed_file("py-spy");
  return own.empty() ? find_program("py-spy") : own;
}

}  // namespace whichrank::host
