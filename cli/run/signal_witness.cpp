#include "cli/run/signal_witness.h"

#include <poll.h>
#include <sys/prctl.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>

namespace whichrank::cli {
namespace {

struct WitnessRequest {
  enum class Kind { report, wake, send_if_we_die };
  Kind kind = Kind::report;
  pid_t job = 0;
  int signal = 0;
};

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
  pid_t stopped_job = 0;
  WitnessRequest held;
  std::array<SteadyTime, NSIG> got_at{};
  for (bool is_last_turn = !signals; !is_last_turn;) {
    std::array<pollfd, 2> wanted{{{socket, POLLIN, 0}, {signals.get(), POLLIN, 0}}};
    const bool is_quiet = ::poll(wanted.data(), wanted.size(),
                                 poll_milliseconds(stopped_job != 0 ? kStoppedJobPoll : Seconds::max())) == 0;
    const std::optional<WitnessRequest> request = receive_message<WitnessRequest>(socket, 0s);
    is_last_turn = !request && (wanted[0].revents & POLLHUP) != 0;
    while (const auto signal = next_signal(signals)) {
      got_at.at(signal->ssi_signo) = steady_now();
      send_message(socket, Report{static_cast<int>(signal->ssi_signo), steady_now()});
    }
    if (request && request->kind == WitnessRequest::Kind::report) send_message(socket, Report());
    if (request && request->kind == WitnessRequest::Kind::wake) stopped_job = request->job;
    if (request && request->kind == WitnessRequest::Kind::send_if_we_die) held = *request;
    if (is_quiet && process_state(parent) == 'T' && process_state(stopped_job) != 'T') ::kill(parent, SIGCONT);
  }
  if (held.signal != 0 && steady_now() - got_at.at(held.signal) > kEarliestReport) ::kill(held.job, held.signal);
}

bool SignalWitness::start() {
  process_ = start_helper({}, [this, parent = ::getpid()](int socket) { serve(socket, parent); });
  return catch_up();
}

// On a busy machine the witness may not have run since a signal came, so it is asked, and we wait for its answer.
bool SignalWitness::catch_up() {
  if (!send_message(socket(), WitnessRequest())) return false;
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

bool SignalWitness::got(int signal, SteadyTime received_at) {
  // SIGSTOP to our group has stopped the witness too.
  if (signal == SIGCONT && process_ && process_state(process_.pid) == 'T') {
    ::kill(process_.pid, SIGCONT);
    catch_up();
    std::erase_if(reports_, [](const Report& report) { return report.signal == SIGCONT; });
  }
  catch_up();
  for (Report& report : reports_) {
    if (report.signal != signal || report.is_matched || report.at < received_at - kEarliestReport) continue;
    report.is_matched = true;
    return true;
  }
  // Unlike real-time signals, two others of a kind become one if the witness has not read the first.
  const auto may_hold_two = [&](const Report& report) { return report.signal == signal && report.at >= received_at; };
  return signal < SIGRTMIN && std::ranges::any_of(reports_, may_hold_two);
}

void SignalWitness::wake_us_with(pid_t job) const {
  send_message(socket(), WitnessRequest{WitnessRequest::Kind::wake, job});
}

void SignalWitness::send_if_we_die(pid_t job, int signal) const {
  send_message(socket(), WitnessRequest{WitnessRequest::Kind::send_if_we_die, job, signal});
}

}  // namespace whichrank::cli
