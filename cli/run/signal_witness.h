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
  SignalWitness(Place place, char** command, pid_t job) : place_(place), command_(command), job_(job) {}

  // False if it could not.
  bool start();

  // Call when socket() is readable. It replaces a witness that has been killed.
  void collect();
  int socket() const { return process_.socket.get(); }
  pid_t pid() const { return process_.pid; }

  // Whether it got this signal, which we got at `received_at`, from the same sender. Each report matches only once.
  bool got(const signalfd_siginfo& signal, SteadyTime received_at);

  // While this is on, it sends us SIGCONT whenever the job is not stopped.
  void wake_us_with_job(bool is_on) const;

 private:
  struct Report {
    std::uint32_t signal = 0;  // 0 answers a request
    std::uint32_t sender = 0;
    SteadyTime at;
    bool is_matched = false;
  };

  void serve(int socket, pid_t parent) const;
  bool catch_up();

  const Place place_;
  char** const command_;
  const pid_t job_;
  Helper process_;
  std::vector<Report> reports_;
};

}  // namespace whichrank::cli
