#include "lib/evidence/log/traceback_parser.h"

#include <utility>

#include "lib/evidence/user_code.h"
#include "lib/rules/field_names.h"

namespace whichrank::diagnosis {
namespace {

// Distances in lines. Other processes write between the lines of one that has a prefix of its own.
constexpr std::int64_t kAdjacent = 4;
constexpr std::int64_t kWithinFrame = 8;
constexpr std::int64_t kNearby = 24;
constexpr std::int64_t kInterleaved = 400;

constexpr std::size_t kMostProcesses = 1024;

bool has_any(std::string_view text, std::initializer_list<std::string_view> parts) {
  return std::any_of(parts.begin(), parts.end(), [&](std::string_view part) { return contains(text, part); });
}

bool is_named(const RuleMatch& seen) {
  return seen.origin.rank || seen.origin.local_rank || seen.origin.pid || seen.line.task;
}

std::int64_t reach(const RuleMatch& seen, std::int64_t if_anonymous) {
  return is_named(seen) ? kInterleaved : if_anonymous;
}

bool is_warning(std::string_view before, const Origin& origin) {
  return contains(before, "WARN") || before.starts_with("[W") || origin.clock.starts_with('W') ||
         contains(before, "]:W");
}

// A sentence stands before "Traceback", as a logger puts it there.
bool has_lead_in(std::string_view before) {
  const std::string_view sentence = before.substr(before.find_last_of("])") + 1);
  return before.ends_with(": ") && std::count(sentence.begin(), sentence.end(), ' ') > 2;
}

const char* how_printed(std::string_view before) {
  if (has_any(before, {"ERROR", "CRITICAL", "FATAL"})) return field::kLogged;
  if (!has_lead_in(before)) return field::kPlain;
  return has_any(before, {"xception", "rror", "atal"}) ? field::kLogged : field::kMentioned;
}

// Frames in which a process can only be waiting for another.
bool is_wait(std::string_view frame) {
  return has_any(frame, {"/shm_broadcast.py", "/deep_ep/buffer.py"}) ||
         (contains(frame, "/distributed_c10d.py") && has_any(frame, {"in barrier", "in recv", "in monitored_barrier"}));
}

// Frames of the libraries that connect the job's own processes. A data loader's workers are such processes too.
bool is_transport(std::string_view frame) {
  return has_any(frame, {"/torch/distributed/", "/multiprocessing/", "/ray/", "/zmq/", "/horovod/", "/mpi4py/",
                         "/vllm/distributed/", "/deepspeed/comm/"});
}

std::string_view framework_of(std::string_view frame) {
  for (const auto& [folder, name] : {std::pair<std::string_view, std::string_view>{"/vllm/", "vllm"},
                                     {"/sglang/", "sglang"},
                                     {"/tensorrt_llm/", "trtllm"},
                                     {"/verl/", "verl"},
                                     {"/jax/", "jax"}}) {
    if (contains(frame, folder)) return name;
  }
  return {};
}

// The line stands where the frames' prefix ends, and is not indented as their source code is.
bool is_outdented(std::string_view text, std::size_t prefix) {
  if (prefix == 0) return !text.empty() && is_letter(text[0]);
  return text.size() > prefix + 1 && text[prefix] == ' ' && (is_letter(text[prefix + 1]) || text[prefix + 1] == '_');
}

}  // namespace

TracebackParser::Traceback& TracebackParser::traceback_of(const RuleMatch& seen) {
  if (by_process_.size() >= kMostProcesses) {
    std::erase_if(by_process_, [&](const auto& entry) { return seen.order - entry.second.last_line > kInterleaved; });
  }
  const Origin& origin = seen.origin;
  std::uint64_t key = 0;
  for (const std::optional<int> part : {seen.line.task, origin.rank, origin.local_rank, origin.pid})
    key = (key ^ (key >> 29)) * 0x9E3779B97F4A7C15 + part.value_or(-1);
  // One process more than there is room for shares the traceback of another.
  if (by_process_.size() >= kMostProcesses && !by_process_.contains(key)) return by_process_.begin()->second;
  return by_process_[key];
}

// The next traceback of a chain keeps what is known of the chain.
void TracebackParser::begin(Traceback& traceback, const RuleMatch& seen) {
  const bool continues = traceback.chained && seen.order - traceback.last_line <= reach(seen, kNearby);
  Traceback next{.stage = Traceback::Stage::frames,
                 .last_line = seen.order,
                 .printed = field::kPlain,
                 .ignored = seen.order - traceback.ignored_at <= reach(seen, kAdjacent)};
  if (continues) {
    next.printed = traceback.printed;
    next.ignored = traceback.ignored;
    next.worker = traceback.worker;
    next.root = traceback.root;
  }
  traceback = std::move(next);
}

void TracebackParser::on_header(const RuleMatch& seen) {
  Traceback& traceback = traceback_of(seen);
  begin(traceback, seen);
  traceback.has_header = true;
  traceback.ignored = traceback.ignored || is_warning(seen.before(), seen.origin);
  if (!traceback.ignored && has_lead_in(seen.before())) {
    traceback.lead_in = seen.before().find_last_not_of(' ') + 1;
    traceback.ignored = has_any(seen.before(), {"INFO", "DEBUG"});
  }
  if (!traceback.root) traceback.printed = how_printed(seen.before());
  if (seen.origin.worker) traceback.worker = seen.origin.worker;
  last_frame_ = seen.order;
}

void TracebackParser::on_ignored(const RuleMatch& seen) {
  Traceback& traceback = traceback_of(seen);
  if (contains(seen.before(), "File \"")) {
    if (traceback.stage != Traceback::Stage::frames) begin(traceback, seen);
    traceback.ignored = true;
    last_frame_ = seen.order;
  } else {
    traceback.ignored_at = seen.order;
  }
  traceback.last_line = seen.order;
}

void TracebackParser::on_chain(const RuleMatch& seen) {
  Traceback& traceback = traceback_of(seen);
  traceback.chained = seen.order - traceback.last_line <= reach(seen, kNearby);
  traceback.stage = Traceback::Stage::ended;
  traceback.last_line = seen.order;
}

void TracebackParser::on_stack(const RuleMatch& seen) {
  traceback_of(seen) = {.stage = Traceback::Stage::stack, .last_line = seen.order};
}

std::optional<std::string> TracebackParser::on_frame(RuleMatch& seen) {
  Traceback& traceback = traceback_of(seen);
  const std::string_view frame = seen.message.text.substr(seen.message.anchor);
  const bool is_stale = seen.order - traceback.last_line > reach(seen, kNearby);
  const bool is_of_traceback = contains(frame, ", in ");  // a dumped stack has no comma there
  if (traceback.stage == Traceback::Stage::ended || is_stale ||
      (traceback.stage == Traceback::Stage::stack && is_of_traceback)) {
    begin(traceback, seen);
  }
  traceback.last_line = seen.order;
  const auto place = [&]() -> std::string {
    if (is_library_code(frame) || seen.fields()["file"].empty()) return "";
    return code_place(seen.fields()["file"], seen.fields()["line"], seen.fields()["function"]);
  };
  if (traceback.stage == Traceback::Stage::stack) {
    if (!traceback.code.empty()) return std::nullopt;
    traceback.code = place();
    if (traceback.code.empty()) return std::nullopt;
    return traceback.code;
  }
  last_frame_ = seen.order;
  traceback.has_frames = true;
  traceback.prefix = seen.before().find_last_not_of(' ') + 1;
  // The same words before every line are those of a program that passes on another's output.
  if (traceback.lead_in > 0 && std::exchange(traceback.lead_in, 0) == traceback.prefix) {
    traceback.ignored = false;
    traceback.printed = field::kPlain;
  }
  // An exception that ends a thread does not end its process.
  if (contains(frame, "threading.py") && contains(frame, "in _bootstrap_inner")) traceback.printed = field::kLogged;
  traceback.waits = is_wait(frame) || (traceback.waits && is_library_code(frame));
  traceback.in_transport = is_transport(frame) || (traceback.in_transport && is_library_code(frame));
  if (const std::string_view framework = framework_of(frame); !framework.empty()) traceback.framework = framework;
  if (std::string code = place(); !code.empty()) traceback.code = std::move(code);
  return std::nullopt;
}

Raised TracebackParser::on_error(RuleMatch& seen) {
  const bool near_any = seen.order - last_frame_ <= kNearby;
  Traceback unknown;
  Traceback& traceback = by_process_.empty() ? unknown : traceback_of(seen);
  const std::int64_t distance = seen.order - traceback.last_line;
  const bool is_open = traceback.stage == Traceback::Stage::frames;
  const bool outdented = is_outdented(seen.message.text, traceback.prefix);
  const bool ends_it = is_open && (distance <= kAdjacent || (outdented && distance <= reach(seen, kWithinFrame)));
  // Processes without prefixes interleave their tracebacks, and an exception's message may have several lines.
  const bool follows_it = traceback.ended_by != nullptr && !traceback.chained && distance <= kAdjacent &&
                          (seen.rule == traceback.ended_by || seen.origin.uncaught);

  Raised raised{.in_traceback = ends_it || follows_it};
  if (seen.rule->fact == Fact::exception) {
    std::string_view before = seen.before();
    while (!before.empty() && is_host_character(before.back())) before.remove_suffix(1);
    const bool logged_as_error = before.ends_with("stderr ") || (before.ends_with("] ") && contains(before, "ERROR"));
    raised.is_exception = seen.rule->follows != Fact::none ? ends_it && outdented
                                                           : is_only_prefixes(before) || logged_as_error || ends_it ||
                                                                 seen.order - last_frame_ <= kAdjacent;
    if (!raised.is_exception) return raised;
    seen.handled = is_warning(before, seen.origin);
  }
  seen.uncaught = seen.origin.uncaught && (near_any || (traceback.has_frames && distance <= kInterleaved));
  const bool ignored = raised.in_traceback ? traceback.ignored : seen.order - traceback.ignored_at <= kAdjacent;
  seen.handled = seen.handled || (ignored && !seen.rule->fatal);
  if (!raised.in_traceback) return raised;

  if (!traceback.code.empty()) seen.context[field::kCode] = traceback.code;
  if (!traceback.framework.empty()) seen.context[field::kFramework] = traceback.framework;
  seen.context[field::kTraceback] = traceback.printed;
  if (!seen.origin.worker) seen.origin.worker = traceback.worker;
  if (traceback.waits) {
    raised.site = Raised::Site::waiting;
  } else if (!traceback.code.empty() && !traceback.in_transport) {
    raised.site = Raised::Site::own_code;
  }
  if (ends_it) raised.cause = traceback.root;
  traceback.stage = Traceback::Stage::ended;
  traceback.ended_by = seen.rule;
  traceback.last_line = seen.order;
  return raised;
}

void TracebackParser::on_recorded(const RuleMatch& seen, std::uint64_t key) { traceback_of(seen).root = key; }

bool TracebackParser::is_cut_off_at(std::int64_t order) const {
  return std::any_of(by_process_.begin(), by_process_.end(), [&](const auto& entry) {
    const Traceback& traceback = entry.second;
    return traceback.stage == Traceback::Stage::frames && traceback.has_header && traceback.has_frames &&
           !traceback.ignored && order - traceback.last_line < kAdjacent;
  });
}

}  // namespace whichrank::diagnosis
