#include "cli/run/job_process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>

#include "lib/base/daemon.h"

namespace whichrank::cli {
namespace {

constexpr int kCannotExecute = 126;  // as a shell does
constexpr int kNotFound = 127;
constexpr int kFirstSignalCode = 128;
// Slurm and systemd signal a job's processes one by one. This is how long they may take to reach the witnesses.
constexpr Seconds kSenderTime = 0.2s;
constexpr Seconds kBusySenderTime = 0.5s;  // if the sender still runs, or waits for a CPU
constexpr Seconds kStopTime = 1s;          // in which a job that was asked to stop does so
// A job that ends so soon after it was asked to may only have obeyed.
constexpr Seconds kNewsInterval = 1s;

bool asks_to_end(int signal) { return signal == SIGINT || signal == SIGTERM || signal == SIGHUP || signal == SIGQUIT; }
bool asks_to_stop(int signal) { return signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU; }

// As under nohup. The job has inherited that.
bool is_ignored(int signal) {
  struct sigaction action{};
  return ::sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

// Not one that the kernel raised for a child of ours, or for our own write.
bool is_for_job(const signalfd_siginfo& signal) {
  if (signal.ssi_signo == SIGCHLD && signal.ssi_code > 0) return false;
  return static_cast<pid_t>(signal.ssi_pid) != ::getpid();
}

// Stops or ends this process by the signal's default action.
void raise_unblocked(int signal) {
  sigset_t only;
  ::sigemptyset(&only);
  ::sigaddset(&only, signal);
  const sighandler_t before = ::signal(signal, SIG_DFL);
  ::raise(signal);
  ::sigprocmask(SIG_UNBLOCK, &only, nullptr);
  ::sigprocmask(SIG_BLOCK, &only, nullptr);
  ::signal(signal, before);
}

}  // namespace

InheritedSignals::InheritedSignals() {
  sigset_t all;
  ::sigfillset(&all);
  ::sigprocmask(SIG_BLOCK, &all, &mask_);
  on_child_ = ::signal(SIGCHLD, SIG_DFL);  // if it is ignored, there is no exit code to collect
}

void InheritedSignals::restore() const {
  ::signal(SIGCHLD, on_child_);
  ::sigprocmask(SIG_SETMASK, &mask_, nullptr);
}

void become_command(char** command, const InheritedSignals& signals) {
  signals.restore();
  ::execvp(command[0], command);
  const int code = errno == ENOENT ? kNotFound : kCannotExecute;
  log(system_error("run", command[0]).message);
  ::_exit(code);
}

int exit_code_of(int status) { return WIFEXITED(status) ? WEXITSTATUS(status) : kFirstSignalCode + WTERMSIG(status); }

JobProcess::JobProcess(char** command)
    : command_(command),
      in_group_(SignalWitness::Place::in_our_group, command),
      outside_group_(SignalWitness::Place::in_own_group, command) {}

// The job is our newest process, because that is the one that `pkill --newest` picks.
bool JobProcess::prepare(std::array<int, 2> output, const InheritedSignals& signals) {
  std::array<int, 2> ends{};
  if (!signals_ || !in_group_.start() || !outside_group_.start() || ::pipe2(ends.data(), O_CLOEXEC) != 0) return false;
  const Descriptor gate_exit(ends[0]);
  gate_ = Descriptor(ends[1]);
  pid_ = ::fork();
  if (pid_ != 0) return pid_ > 0;

  gate_ = Descriptor();
  for (char nothing = 0; ::read(gate_exit.get(), &nothing, 1) < 0 && errno == EINTR;) {
  }
  if (output[0] >= 0) ::dup2(output[0], STDOUT_FILENO);
  if (output[1] >= 0) ::dup2(output[1], STDERR_FILENO);
  become_command(command_, signals);
}

void JobProcess::release() {
  // These may have come before the job's process existed. It still blocks them, so one that it has already counts once.
  while (const auto signal = next_signal(signals_)) {
    if (is_for_job(*signal)) ::kill(pid_, static_cast<int>(signal->ssi_signo));
  }
  gate_ = Descriptor();
}

void JobProcess::receive_signals() {
  while (const auto signal = next_signal(signals_)) {
    if (!is_for_job(*signal) || (signal->ssi_pid != 0 && static_cast<pid_t>(signal->ssi_pid) == outside_group_.pid()))
      continue;
    const int number = static_cast<int>(signal->ssi_signo);
    if (asks_to_end(number) && !is_ignored(number)) asked_to_end_at_ = steady_now();
    if (asks_to_stop(number)) asked_to_stop_at_ = steady_now();
    // The kernel also discards a pending stop on SIGCONT.
    if (number == SIGCONT)
      std::erase_if(received_,
                    [](const Received& held) { return asks_to_stop(static_cast<int>(held.signal.ssi_signo)); });
    received_.push_back({*signal, steady_now(), steady_now() + kSenderTime});
    hand_held_signal_to_witness();
  }
}

// Sends the signal on, unless its sender has reached the job too.
void JobProcess::deliver(const Received& received) {
  const int number = static_cast<int>(received.signal.ssi_signo);
  const bool went_to_group = in_group_.got(number, received.at);
  const bool went_to_all = outside_group_.got(number, received.at);
  if (went_to_all) return;
  if (went_to_group) {
    // A command such as `timeout` makes a group of its own. In our place, as the leader, it would have stayed in this
    // one.
    if (::getpgid(pid_) == pid_ && ::getpgrp() == ::getpid()) ::kill(-pid_, number);
  } else if (static_cast<pid_t>(received.signal.ssi_pid) == pid_) {
    // The job has signalled its parent, and means ours.
    if (parent_ > 0 && ::getppid() == parent_) ::kill(parent_, number);
  } else if (received.signal.ssi_code == SI_QUEUE) {
    ::sigqueue(pid_, number, {.sival_int = received.signal.ssi_int});
  } else {
    ::kill(pid_, number);
  }
}

// SIGKILL may follow a request to end before we have passed that on.
void JobProcess::hand_held_signal_to_witness() const {
  const auto is_request = [](const Received& held) { return asks_to_end(static_cast<int>(held.signal.ssi_signo)); };
  const auto first = std::ranges::find_if(received_, is_request);
  in_group_.send_if_we_die(pid_, first == received_.end() ? 0 : static_cast<int>(first->signal.ssi_signo));
}

void JobProcess::deliver_due() {
  while (!received_.empty() && steady_now() >= received_.front().due_at) {
    Received& first = received_.front();
    if (steady_now() < first.at + kBusySenderTime && process_state(static_cast<pid_t>(first.signal.ssi_pid)) == 'R') {
      first.due_at = std::min(steady_now() + kSenderTime, first.at + kBusySenderTime);
      return;
    }
    deliver(first);
    received_.pop_front();
    hand_held_signal_to_witness();
  }
}

// As a container's first process, we also inherit its orphans.
std::optional<int> JobProcess::reap() {
  int status = 0;
  for (pid_t pid = 0; (pid = ::waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    if (pid != pid_) continue;
    if (!WIFSTOPPED(status) && !WIFCONTINUED(status)) return status;
    stop_signal_ = WIFSTOPPED(status) ? WSTOPSIG(status) : 0;
  }
  return std::nullopt;
}

// A shell learns of Ctrl-Z only from its own child.
void JobProcess::stop_like_job() {
  outside_group_.wake_us_with(pid_);
  raise_unblocked(std::exchange(stop_signal_, 0));
  outside_group_.wake_us_with(0);
}

JobNews JobProcess::wait(const std::function<void(const JobNews&)>& on_news) {
  for (std::optional<SteadyTime> told_at;;) {
    receive_signals();  // first, while a killed witness's SIGCONT can still be told by its pid
    if (asked_to_end_at_ && told_at < *asked_to_end_at_ - kNewsInterval) {
      told_at = asked_to_end_at_;
      on_news({steady_now(), asked_to_end_at_});
    }
    in_group_.collect();
    outside_group_.collect();
    deliver_due();
    if (const std::optional<int> status = reap()) {
      receive_signals();
      // What the job sent to its parent must still get there.
      for (const Received& received : received_) {
        if (static_cast<pid_t>(received.signal.ssi_pid) == pid_) deliver(received);
      }
      in_group_.send_if_we_die(0, 0);
      terminal_.take_back(pid_);
      return {steady_now(), asked_to_end_at_, status};
    }
    const bool may_want_terminal = received_.empty() && steady_now() - asked_to_stop_at_ > kStopTime &&
                                   stop_signal_ != SIGTSTP && stop_signal_ != SIGSTOP;
    if (may_want_terminal && terminal_.lend_if_wanted(pid_)) stop_signal_ = 0;
    if (stop_signal_ != 0 && received_.empty()) {
      stop_like_job();
      continue;
    }
    std::array<pollfd, 3> wanted{
        {{signals_.get(), POLLIN, 0}, {in_group_.socket(), POLLIN, 0}, {outside_group_.socket(), POLLIN, 0}}};
    const Seconds next = received_.empty() ? terminal_.poll_interval() : received_.front().due_at - steady_now();
    ::poll(wanted.data(), wanted.size(), poll_milliseconds(next));
  }
}

bool JobProcess::wait_for_hang_up(int socket, Seconds time_limit) const {
  for (const SteadyTime deadline = steady_now() + time_limit; socket >= 0 && !is_hung_up(socket);) {
    while (const auto signal = next_signal(signals_)) {
      if (asks_to_end(static_cast<int>(signal->ssi_signo))) return false;
    }
    std::array<pollfd, 2> wanted{{{signals_.get(), POLLIN, 0}, {socket, 0, 0}}};
    if (::poll(wanted.data(), wanted.size(), poll_milliseconds(deadline - steady_now())) == 0) return false;
  }
  return true;
}

int end_like(int status) {
  if (!WIFSIGNALED(status)) return WEXITSTATUS(status);
  const rlimit no_core{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core);
  raise_unblocked(WTERMSIG(status));
  return kFirstSignalCode + WTERMSIG(status);  // a container's first process cannot kill itself
}

}  // namespace whichrank::cli
