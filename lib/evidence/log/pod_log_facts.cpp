// What PodLog learns from lines that are no errors, such as ranks, transports and stack frames.

#include <utility>

#include "lib/evidence/limits.h"
#include "lib/evidence/log/pod_log.h"
#include "lib/evidence/mask.h"
#include "lib/evidence/user_code.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kLongestTransport = 16;
constexpr std::int64_t kFrameLength = 4;         // lines
constexpr std::int64_t kLongestStackDump = 400;  // lines

}  // namespace

void PodLog::learn(RuleMatch& seen) {
  switch (seen.rule->fact) {
    case Fact::none:
    case Fact::exception:
    case Fact::worker_exit:
    case Fact::not_finite:
    case Fact::end:
      break;
    case Fact::progress_report:
    case Fact::dump_request:
      record(seen);
      break;
    case Fact::traceback:
      tracebacks_.on_header(seen);
      break;
    case Fact::frame:
      learn_frame(seen);
      break;
    case Fact::ignored:
      tracebacks_.on_ignored(seen);
      break;
    case Fact::chained:
      tracebacks_.on_chain(seen);
      break;
    case Fact::stack:
      tracebacks_.on_stack(seen);
      expect(Fact::stack, seen.order + 1);
      break;
    case Fact::retraction:
      retract(seen);
      break;
    case Fact::echo:
      echo_at_ = seen.order + 1;
      expect(Fact::echo, echo_at_);
      break;
    case Fact::waiting_code:
      if (waiting_code_.empty() && !is_library_code(seen.fields()["file"])) {
        waiting_code_ = code_place(seen.fields()["file"], seen.fields()["line"], seen.fields()["function"]);
      }
      break;
    case Fact::worker_row:
      restarts_.on_launcher_summary();
      torchrun_.on_row(seen, processes_);
      break;
    case Fact::launcher_summary:
      torchrun_.on_summary();
      reruns_.on_launcher_summary();
      break;
    case Fact::worker_stopped:
      reruns_.on_launcher_at_work();
      processes_.see_launcher();
      if (const auto pid = seen.take_number("pid")) processes_.see_stopped(*pid);
      break;
    case Fact::start:
      boundaries_.on_start(seen.order, false);
      if (restarts_.banner_is_new()) begin_attempt();
      break;
    case Fact::launch:
      boundaries_.on_start(seen.order, true);
      break;
    case Fact::communicator:
      processes_.see_world(seen.take_number("size").value_or(0));
      if (seen.origin.pid) processes_.see_process(*seen.origin.pid, std::nullopt);
      break;
    case Fact::interface:
      processes_.see_address(seen.origin, seen.fields()["interface"], seen.fields()["address"]);
      break;
    case Fact::transport:
      transport_ = quote(seen.fields()["transport"], kLongestTransport);
      break;
    case Fact::preflight:
      preflight_line_ = seen.message.text.substr(std::min(seen.message.text.find('{'), seen.message.text.size()));
      break;
    case Fact::ready:
      progress_.become_ready(seen.order);
      break;
    case Fact::served:
      progress_.serve(seen.order, seen.line);
      break;
    case Fact::success:
      progress_.finish(seen.order, seen.line.number);
      reruns_.on_finish(seen.order, seen.line);
      [[fallthrough]];
    case Fact::done:
    case Fact::setting:
      seen.origin = {};
      record_latest(seen, 0);
      break;
  }
}

void PodLog::learn_frame(RuleMatch& seen) {
  const bool is_py_spy = seen.rule->follows == Fact::stack;
  expect(is_py_spy ? Fact::stack : Fact::frame, seen.order + (is_py_spy ? 1 : kFrameLength));
  const std::optional<std::string> place = tracebacks_.on_frame(seen);
  if (!place) return;
  // faulthandler dumps the stacks of a process that crashes, and the one that crashed is the first with the user's
  // code.
  if (!recent_errors_.empty() && seen.order - recent_errors_.back().order <= kLongestStackDump) {
    EpochLog::Entry* const crash = epoch_.find(recent_errors_.back().key);
    if (crash != nullptr && workspace_.catalogue.rules()[crash->rule].reason == reasons::kProcessCrashed) {
      crash->observation.fields.emplace(field::kCode, *place);
      return;
    }
  }
  seen.fields() = {{field::kCode, *place}};
  record_latest(seen, seen.process_key());
}

}  // namespace whichrank::diagnosis
