#pragma once

#include <sys/signalfd.h>

#include <vector>

#include "cli/run/helper.h"

namespace whichrank::cli {

// A descriptor that gives every signal sent to this process. They must be blocked.
Descriptor open_signals();
std::optional<signalfd_siginfo> next_signal(const Descriptor& signals);

// A process that only reports the signals that it gets. Linux does not say whether a signal was sent to one process or
// to many, but one that also reached the witness was sent to many.
class SignalWitness {
 public:
  enum class Place { in_our_group, in_own_group };

  // `command` is the job's, within our own argv.
  SignalWitness(Place place, char** command) : place_(place), command_(command) {}

  // False if it could not.
  bool start();

  // Call when socket() is readable. It replaces a witness that has been killed.
  void collect();
  int socket() const { return process_.socket.get(); }
  pid_t pid() const { return process_.pid; }

  // Whether it too got this signal, which we got at `received_at`. Each report matches only once.
  bool got(int signal, SteadyTime received_at);

  // Until this is called with 0, it sends us SIGCONT whenever the job is not stopped.
  void wake_us_with(pid_t job) const;

  // If we are killed, it sends the job this signal, which we still hold, unless it got that itself. 0 withdraws it.
  void send_if_we_die(pid_t job, int signal) const;

 private:
  struct Report {
    int signal = 0;  // 0 answers a request
    SteadyTime at;
    bool is_matched = false;
  };

  void serve(int socket, pid_t parent) const;
  bool catch_up();

  const Place place_;
  char** const command_;
  Helper process_;
  std::vector<Report> reports_;
};

}  // namespace whichrank::cli
