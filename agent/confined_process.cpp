#include "agent/confined_process.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <csignal>

namespace whichrank::agent {
namespace {

// Linux counts threads by user, so each gets another. No distribution hands out these numbers.
constexpr unsigned kFirstUser = 60578;
constexpr unsigned kUsers = 606;
constexpr int kNiceness = 10;  // the agent's own work comes first
constexpr int kNotConfined = 125;
constexpr int kNotStarted = 127;
constexpr int kMostOpenFiles = 1024;

struct Limit {
  int resource;
  rlim_t most;
};
// Each thread's stack counts as data.
constexpr std::array<Limit, 6> kLimits = {{{RLIMIT_DATA, 64 << 20},
                                           {RLIMIT_STACK, 1 << 20},
                                           {RLIMIT_NPROC, 32},
                                           {RLIMIT_NOFILE, kMostOpenFiles},
                                           {RLIMIT_FSIZE, 0},
                                           {RLIMIT_CORE, 0}}};

std::vector<const char*> pointers_to(const std::vector<std::string>& words) {
  std::vector<const char*> pointers;
  pointers.reserve(words.size() + 1);
  for (const std::string& word : words) pointers.push_back(word.c_str());
  pointers.push_back(nullptr);
  return pointers;
}

// Everything from here to the exec runs in the child of a process with threads, so it makes only system calls.

// The agent's own are all opened close-on-exec, but a library's may not be.
bool keep_descriptors(const std::vector<int>& kept) {
  const int end = ConfinedCommand::kFirstDescriptor + static_cast<int>(kept.size());
  std::array<int, ConfinedCommand::kMostDescriptors> copies{};
  for (std::size_t i = 0; i < kept.size(); ++i) copies[i] = ::fcntl(kept[i], F_DUPFD, end);
  const int nothing = ::open("/dev/null", O_RDWR);
  for (int number = 0; number < end; ++number) {
    const int index = number - ConfinedCommand::kFirstDescriptor;
    if (::dup2(index < 0 ? nothing : copies[index], number) < 0) return false;
  }
  if (::close_range(end, ~0U, 0) == 0) return true;
  for (int number = end; number < FD_SETSIZE * 4; ++number) ::close(number);
  return true;
}

// They are unmounted too, since a lasting copy of the host's mounts would keep other pods' disks from being detached.
bool hide(const std::vector<std::string>& folders) {
  if (::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0) return false;
  for (const std::string& folder : folders) {
    ::umount2(folder.c_str(), MNT_DETACH);
    if (::mount("none", folder.c_str(), "tmpfs", MS_RDONLY, nullptr) != 0 && errno != ENOENT) return false;
  }
  return ::mount("proc", "/proc", "proc", MS_RDONLY | MS_NOSUID | MS_NODEV | MS_NOEXEC, nullptr) == 0;
}

bool give_up_rights(unsigned user) {
  for (const auto& [resource, most] : kLimits) {
    const rlimit limit{most, most};
    if (::setrlimit(resource, &limit) != 0) return false;
  }
  ::setpriority(PRIO_PROCESS, 0, kNiceness);
  for (int capability = 0; ::prctl(PR_CAPBSET_READ, capability) >= 0; ++capability) {
    if (::prctl(PR_CAPBSET_DROP, capability) != 0) return false;
  }
  return ::syscall(SYS_setgroups, 0, nullptr) == 0 && ::syscall(SYS_setresgid, user, user, user) == 0 &&
         ::syscall(SYS_setresuid, user, user, user) == 0 && ::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
         ::prctl(PR_SET_PDEATHSIG, SIGKILL) == 0;
}

}  // namespace

Result<pid_t> start_confined(const ConfinedCommand& command) {
  if (command.descriptors.size() > ConfinedCommand::kMostDescriptors) return Error{"too many descriptors"};
  static std::atomic<unsigned> started = 0;
  const unsigned user = kFirstUser + started++ % kUsers;
  std::vector<const char*> arguments = pointers_to(command.arguments);
  arguments.insert(arguments.begin(), command.program.c_str());
  const std::vector<const char*> variables = pointers_to(command.variables);

  // As fork(). The child inherits our blocked SIGTERM, so one that comes before it listens is kept for it.
  constexpr long kFlags = CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | SIGCHLD;
  const auto child = static_cast<pid_t>(::syscall(SYS_clone, kFlags, nullptr, nullptr, nullptr, nullptr));
  if (child < 0) return system_error("start", command.program);
  if (child > 0) return child;
  if (!keep_descriptors(command.descriptors) || !hide(command.hidden_folders) || !give_up_rights(user))
    ::_exit(kNotConfined);
  ::execve(arguments[0], const_cast<char* const*>(arguments.data()), const_cast<char* const*>(variables.data()));
  ::_exit(kNotStarted);
}

std::string describe_end(int status) {
  if (WIFSIGNALED(status)) return fmt::format("was ended by signal {}", WTERMSIG(status));
  if (WEXITSTATUS(status) == kNotConfined) return "could not be confined";
  if (WEXITSTATUS(status) == kNotStarted) return "could not be started";
  return fmt::format("exited with code {}", WEXITSTATUS(status));
}

}  // namespace whichrank::agent
