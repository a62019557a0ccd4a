#include "cli/run/child.h"

#include <fcntl.h>
#include <poll.h>
#include <pty.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

namespace whichrank::cli {
namespace {

// Once the command has ended, only a daemon that it left can still be writing.
constexpr int kQuietMilliseconds = 100;
constexpr std::size_t kMostBytesAfterEnd = 1 << 20;

Result<pid_t> spawn(std::vector<std::string> command, const std::vector<std::pair<int, int>>& copies,
                    const sigset_t* mask) {
  std::vector<char*> argv;
  argv.reserve(command.size() + 1);
  for (std::string& word : command) argv.push_back(word.data());
  argv.push_back(nullptr);
  posix_spawn_file_actions_t actions;
  ::posix_spawn_file_actions_init(&actions);
  for (const auto& [from, to] : copies) ::posix_spawn_file_actions_adddup2(&actions, from, to);
  posix_spawnattr_t attributes;
  ::posix_spawnattr_init(&attributes);
  if (mask != nullptr) {
    ::posix_spawnattr_setsigmask(&attributes, mask);
    ::posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  }
  pid_t pid = 0;
  const int error = ::posix_spawnp(&pid, argv[0], &actions, &attributes, argv.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&actions);
  if (error == 0) return pid;
  errno = error;
  return system_error("run", command.front());
}

bool is_same_file(int first, int second) {
  struct stat a{};
  struct stat b{};
  return ::fstat(first, &a) == 0 && ::fstat(second, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

// Our end, and the command's.
std::array<int, 2> open_channel(int destination) {
  std::array<int, 2> ends{-1, -1};
  termios settings{};
  if (::tcgetattr(destination, &settings) != 0) {
    if (::pipe2(ends.data(), O_CLOEXEC) != 0) ends = {-1, -1};
    return ends;
  }
  settings.c_oflag &= ~OPOST;  // the real terminal turns "\n" into "\r\n"
  ::openpty(ends.data(), &ends[1], nullptr, &settings, nullptr);
  for (const int end : ends) ::fcntl(end, F_SETFD, FD_CLOEXEC);
  return ends;
}

// False only if the reader has gone. Any other error, such as a full disk, must not end the job.
bool pass_on(int destination, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(destination, bytes.data(), bytes.size());
    if (written >= 0) {
      bytes.remove_prefix(written);
    } else if (pollfd room{.fd = destination, .events = POLLOUT}; errno == EAGAIN || errno == EINTR) {
      ::poll(&room, 1, -1);
    } else {
      return errno != EPIPE;
    }
  }
  return true;
}

void relay(const Descriptor& source, int destination, const std::function<void(std::string_view)>& on_bytes,
           const std::stop_token& ended) {
  std::string buffer(64 << 10, '\0');
  for (std::size_t after_end = 0; after_end < kMostBytesAfterEnd;) {
    const bool has_ended = ended.stop_requested();
    if (pollfd wanted{.fd = source.get(), .events = POLLIN}; ::poll(&wanted, 1, kQuietMilliseconds) <= 0) {
      if (has_ended) return;
      continue;
    }
    const ssize_t size = ::read(source.get(), buffer.data(), buffer.size());
    if (size <= 0) return;
    const std::string_view bytes(buffer.data(), size);
    if (!pass_on(destination, bytes)) return;
    on_bytes(bytes);
    if (has_ended) after_end += std::max<std::size_t>(size, 4 << 10);
  }
}

}  // namespace

Child::Child() {
  ::sigemptyset(&forwarded_);
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGWINCH, SIGCHLD, SIGPIPE}) {
    ::sigaddset(&forwarded_, signal);
  }
  ::pthread_sigmask(SIG_BLOCK, &forwarded_, &mask_before_);
  ::signal(SIGCHLD, SIG_DFL);  // if it was ignored, there would be no exit code to collect
}

void Child::copy_window_size() const {
  for (const Channel& channel : channels_) {
    if (winsize size{}; ::ioctl(channel.destination, TIOCGWINSZ, &size) == 0)
      ::ioctl(channel.ours.get(), TIOCSWINSZ, &size);
  }
}

Result<> Child::start(std::vector<std::string> command, const OnOutput& on_output) {
  // One channel for both keeps the order of their lines.
  const bool is_merged = is_same_file(STDOUT_FILENO, STDERR_FILENO);
  std::vector<std::pair<int, int>> copies;
  for (const int destination : {STDOUT_FILENO, STDERR_FILENO}) {
    if (channels_.empty() || !is_merged) {
      const std::array<int, 2> ends = open_channel(destination);
      if (ends[0] < 0) return system_error("run", command.front());
      channels_.push_back({destination, Descriptor(ends[0]), Descriptor(ends[1])});
    }
    copies.emplace_back(channels_.back().theirs.get(), destination);
  }
  copy_window_size();
  const Result<pid_t> pid = spawn(std::move(command), copies, &mask_before_);
  if (!pid) return pid.error();
  pid_ = *pid;
  for (Channel& channel : channels_) {
    channel.theirs = Descriptor();
    // Only the relay holds a pipe, so that the command gets SIGPIPE when our reader has gone.
    Descriptor source = ::isatty(channel.destination) != 0 ? Descriptor(::fcntl(channel.ours.get(), F_DUPFD_CLOEXEC, 0))
                                                           : std::move(channel.ours);
    channel.relay = std::jthread(
        [source = std::move(source), to = channel.destination, on_output](const std::stop_token& ended) mutable {
          relay(
              std::exchange(source, Descriptor()), to,
              [&](std::string_view bytes) { on_output(to - STDOUT_FILENO, bytes); }, ended);
        });
  }
  return {};
}

std::optional<int> Child::wait(Seconds time) {
  const auto nanoseconds = std::chrono::duration_cast<std::chrono::nanoseconds>(time).count();
  const timespec limit{.tv_sec = nanoseconds / std::nano::den, .tv_nsec = nanoseconds % std::nano::den};
  siginfo_t sent{};
  const int signal = ::sigtimedwait(&forwarded_, &sent, &limit);
  if (signal == SIGWINCH) copy_window_size();
  was_interrupted_ |= signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT;
  // The terminal has sent its own signals to the whole process group.
  const bool has_it_already = sent.si_code == SI_KERNEL && signal != SIGHUP && signal != SIGWINCH;
  if (signal > 0 && signal != SIGCHLD && signal != SIGPIPE && !has_it_already) ::kill(pid_, signal);

  int status = 0;
  if (::waitpid(pid_, &status, WNOHANG) != pid_) return std::nullopt;
  channels_.clear();
  return status;
}

int end_like(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  sigset_t fatal;
  ::sigemptyset(&fatal);
  ::sigaddset(&fatal, WTERMSIG(status));
  ::signal(WTERMSIG(status), SIG_DFL);
  ::pthread_sigmask(SIG_UNBLOCK, &fatal, nullptr);
  ::raise(WTERMSIG(status));
  return 128 + WTERMSIG(status);  // a container's first process cannot kill itself
}

Result<int> run_quietly(std::vector<std::string> command) {
  const Descriptor nowhere(::open("/dev/null", O_WRONLY | O_CLOEXEC));
  const Result<pid_t> pid = spawn(std::move(command), {{nowhere.get(), STDOUT_FILENO}}, nullptr);
  if (!pid) return pid.error();
  int status = 0;
  while (::waitpid(*pid, &status, 0) < 0 && errno == EINTR) {
  }
  return status;
}

}  // namespace whichrank::cli
