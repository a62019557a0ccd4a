#pragma once

#include <array>
#include <csignal>
#include <deque>

#include "cli/run/signal_witness.h"
#include "cli/run/terminal_loan.h"

namespace whichrank::cli {

// The signal settings that we were started with, and the job must start with. Making one blocks every signal.
class InheritedSignals {
 public:
  InheritedSignals();
  void restore() const;

 private:
  sigset_t mask_{};
  sighandler_t on_child_ = SIG_DFL;
};

// Replaces this process by the command, as `env` would, or exits 126 or 127.
[[noreturn]] void become_command(char** command, const InheritedSignals& signals);

struct JobNews {
  SteadyTime sent_at;
  std::optional<SteadyTime> asked_to_end_at;  // by the last such signal from outside
  std::optional<int> status;                  // waitpid's, once it has ended
};

// As a shell gives it.
int exit_code_of(int status);

// The user's command, as our child and in our process group. Whoever started us can treat us as the job: it gets each
// signal once, and we stop when it does.
class JobProcess {
 public:
  explicit JobProcess(char** command);

  // `output` replaces standard output and error, where it is not -1. False if a process could not be made. The command
  // does not run before release().
  bool prepare(std::array<int, 2> output, const InheritedSignals& signals);

  pid_t pid() const { return pid_; }
  void release();
  // Until the job's end. `on_news` is called after a request to end, at most once a second.
  JobNews wait(const std::function<void(const JobNews&)>& on_news);

  // After the job's end: waits for the other side of `socket` to go. False at the time limit, or on a request to end.
  bool wait_for_hang_up(int socket, Seconds time_limit) const;

 private:
  struct Received {
    signalfd_siginfo signal;
    SteadyTime at;
    SteadyTime due_at;
  };

  void receive_signals();
  void deliver(const Received& received);
  void deliver_due();
  void hand_held_signal_to_witness() const;
  std::optional<int> reap();
  void stop_like_job();

  char** const command_;
  pid_t pid_ = 0;
  const pid_t parent_ = ::getppid();
  Descriptor gate_;
  Descriptor signals_ = open_signals();
  SignalWitness in_group_;
  SignalWitness outside_group_;
  std::deque<Received> received_;
  TerminalLoan terminal_;
  int stop_signal_ = 0;  // by which the job is stopped now, if we are not
  SteadyTime asked_to_stop_at_;
  std::optional<SteadyTime> asked_to_end_at_;
};

// Returns the command's exit code, or dies of the signal that killed it.
int end_like(int status);

}  // namespace whichrank::cli
