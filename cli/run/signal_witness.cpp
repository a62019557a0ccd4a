#include "cli/run/signal_witness.h"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

namespace whichrank::cli {
namespace {

enum class WitnessRequest : char { report, wake_with_job, do_not_wake };

constexpr std::string_view kWitnessName = "signal-witness";
constexpr Seconds kWitnessAnswerLimit = 2s;
constexpr Seconds kStoppedJobPoll = 0.1s;
// How long before us a witness may have got the same signal.
constexpr Seconds kEarliestReport = 1s;
constexpr Seconds kReportLifetime = 10s;

// The witness keeps the job's command line and loses ours. So `pkill -f train.py`, which signals the job and us, also
// signals the witness; and `pkill whichrank`, which signals only us, does not.
void rename_as_witness(char* command) {
  ::prctl(PR_SET_NAME, std::string(kWitnessName).c_str());
  char* const own_words = program_invocation_name;
  std::fill(own_words, command, ' ');
  kWitnessName.copy(own_words, command - own_words - 1);
}

}  // namespace

Descriptor open_signals() {
  sigset_t all;
  ::sigfillset(&all);
  return Descriptor(::signalfd(-1, &all, SFD_NONBLOCK | SFD_CLOEXEC));
}

std::optional<signalfd_siginfo> next_signal(const Descriptor& signals) {
  signalfd_siginfo signal{};
  return ::read(signals.get(), &signal, sizeof signal) == sizeof signal ? std::optional(signal) : std::nullopt;
}

void SignalWitness::serve(int socket, pid_t parent) const {
  rename_as_witness(command_[0]);
  if (place_ == Place::in_own_group) ::setpgid(0, 0);
  const Descriptor signals = open_signals();
  for (bool wakes = false; signals && !is_hung_up(socket);) {
    std::array<pollfd, 2> wanted{{{socket, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    ::poll(wanted.data(), wanted.size(), poll_milliseconds(wakes ? kStoppedJobPoll : Seconds::max()));
    const std::optional<WitnessRequest> request = receive_message<WitnessRequest>(socket, 0s);
    while (const auto signal = next_signal(signals))
      send_message(socket, Report{signal->ssi_signo, signal->ssi_pid, steady_now()});
    if (request == WitnessRequest::report) {
      send_message(socket, Report());
    } else if (request) {
      wakes = request == WitnessRequest::wake_with_job;
    } else if (wakes && process_state(parent) == 'T' && process_state(job_) != 'T') {
      ::kill(parent, SIGCONT);
    }
  }
}

bool SignalWitness::start() {
  process_ = start_helper({}, [this, parent = ::getpid()](int socket) { serve(socket, parent); });
  return catch_up();
}

// On a busy machine the witness may not have run since a signal came, so it is asked, and we wait for its answer.
bool SignalWitness::catch_up() {
  if (!send_message(socket(), WitnessRequest::report)) return false;
  while (const std::optional<Report> report = receive_message<Report>(socket(), kWitnessAnswerLimit)) {
    if (report->signal == 0) return true;
    reports_.push_back(*report);
  }
  return false;
}

void SignalWitness::collect() {
  std::erase_if(reports_, [now = steady_now()](const Report& report) { return now - report.at > kReportLifetime; });
  while (const std::optional<Report> report = receive_message<Report>(socket(), 0s)) reports_.push_back(*report);
  if (is_hung_up(socket()) && !start()) process_ = {};
}

bool SignalWitness::got(const signalfd_siginfo& signal, SteadyTime received_at) {
  // SIGSTOP to our group has stopped the witness too.
  if (signal.ssi_signo == SIGCONT && process_) ::kill(process_.pid, SIGCONT);
  catch_up();
  const auto is_same = [&](const Report& report) {
    return report.signal == signal.ssi_signo && report.sender == signal.ssi_pid;
  };
  for (Report& report : reports_) {
    if (!is_same(report) || report.is_matched || report.at < received_at - kEarliestReport) continue;
    report.is_matched = true;
    return true;
  }
  // Unlike real-time signals, two others of a kind become one if the witness has not read the first.
  const auto may_hold_two = [&](const Report& report) { return is_same(report) && report.at >= received_at; };
  return static_cast<int>(signal.ssi_signo) < SIGRTMIN && std::ranges::any_of(reports_, may_hold_two);
}

void SignalWitness::wake_us_with_job(bool is_on) const {
  send_message(socket(), is_on ? WitnessRequest::wake_with_job : WitnessRequest::do_not_wake);
}

}  // namespace whichrank::cli
