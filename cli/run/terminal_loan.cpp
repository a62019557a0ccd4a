#include "cli/run/terminal_loan.h"

#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <csignal>

#include "cli/run/helper.h"
#include "lib/base/text.h"

namespace whichrank::cli {
namespace {

constexpr Seconds kTerminalPoll = 0.2s;

// `timeout` itself ignores the terminal's signals, so its children are looked at too.
bool has_stopped_process(pid_t job) {
  const auto is_stopped = [](const std::string& pid) {
    return process_state(static_cast<pid_t>(parse_int(pid).value_or(0))) == 'T';
  };
  const std::string children = read_file(fmt::format("/proc/{0}/task/{0}/children", job)).value_or("");
  return process_state(job) == 'T' || std::ranges::any_of(split(children, ' '), is_stopped);
}

}  // namespace

TerminalLoan::TerminalLoan()
    : terminal_(::getpgrp() == ::getpid() ? ::open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1) {}

Seconds TerminalLoan::poll_interval() const { return terminal_ ? kTerminalPoll : Seconds::max(); }

bool TerminalLoan::lend_if_wanted(pid_t job) const {
  const bool is_ours = terminal_ && ::tcgetpgrp(terminal_.get()) == ::getpgrp();
  if (!is_ours || ::getpgid(job) != job || !has_stopped_process(job)) return false;
  return ::tcsetpgrp(terminal_.get(), job) == 0 && ::kill(-job, SIGCONT) == 0;
}

void TerminalLoan::take_back(pid_t job) const {
  if (terminal_ && ::tcgetpgrp(terminal_.get()) == job) ::tcsetpgrp(terminal_.get(), ::getpgrp());
}

}  // namespace whichrank::cli
