#include "lib/host/ranks/stack_tools.h"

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
#include "lib/base/text.h"
#include "lib/host/installed.h"
#include "lib/host/ranks/child.h"

namespace whichrank::host {
namespace {

constexpr rlim_t kMostDataBytes = 128 << 20;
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

[[noreturn]] void become_tool(const StackTools& tools, const ProcessInfo& target, const char* const* arguments) {
  if (tools.is_confined && !enter_namespaces(kKeptDescriptor, tools.hidden_folders)) ::_exit(kCannotConfine);
  ::close(kKeptDescriptor);
  if (tools.is_confined) {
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
  ::alarm(static_cast<unsigned>(tools.time_limit.count()));
  const std::array<char*, 1> no_variables{nullptr};
  ::execve(arguments[0], const_cast<char* const*>(arguments), no_variables.data());
  ::_exit(kCannotStart);
}

std::string find_tool(std::string_view name) {
  const std::string own = installed_file(name);
  return own.empty() ? find_program(name) : own;
}

}  // namespace

Result<Json> StackTools::run(std::string_view name, const std::vector<std::string>& command,
                             const ProcessInfo& target) const {
  if (command.front().empty()) return Error{fmt::format("{} is not installed", name)};
  std::vector<const char*> arguments;
  arguments.reserve(command.size() + 1);
  for (const std::string& word : command) arguments.push_back(word.c_str());
  arguments.push_back(nullptr);
  const std::string namespace_path = fmt::format("/proc/{}/ns/pid", target.pid);
  const Descriptor pid_namespace(is_confined ? ::open(namespace_path.c_str(), O_RDONLY | O_CLOEXEC) : -1);
  // Its own alarm should end it first.
  const Result<ChildOutcome> child =
      run_in_child([&] { become_tool(*this, target, arguments.data()); }, time_limit + 1s, pid_namespace.get());
  if (!child) return child.error();
  if (Result<Json> parsed = parse_json(child->output)) return parsed;
  if (WIFEXITED(child->status) && WEXITSTATUS(child->status) == kCannotConfine)
    return Error{fmt::format("{} could not be confined", name)};
  const std::vector<std::string> lines = split(child->output, '\n');
  if (lines.empty()) return Error{fmt::format("{} gave no answer", name)};
  return Error{fmt::format("{} says: {}", name, shorten(printable(lines.front()), 160))};
}

StackTools find_stack_tools() { return {.py_spy = find_tool(kPySpy), .inspector = find_tool(kInspector)}; }

}  // namespace whichrank::host
