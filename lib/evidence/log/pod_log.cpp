#include "lib/evidence/log/pod_log.h"

#include "lib/base/text.h"
#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/mask.h"
#include "lib/evidence/user_code.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kLastLines = 5;
constexpr std::size_t kLongestLastLine = 200;
constexpr std::size_t kLongestField = 160;
constexpr Seconds kSameFailure = 1min;  // a message that comes again after this long is another occurrence
constexpr Seconds kPassedAfter = 5s;    // progress this long after a failure is not output that was flushed at exit
constexpr std::int64_t kNearby = 24;    // lines, between those of one traceback when other ranks write too

std::optional<int> take_number(Fields& fields, const char* name) {
  const auto field = fields.extract(name);
  return field ? Cursor(field.mapped()).number() : std::nullopt;
}

std::uint64_t process_key(std::size_t rule, const Origin& origin, std::optional<int> task, std::uint64_t run) {
  std::uint64_t key = stable_hash(origin.host) + rule + (run << 32);
  const auto mix = [&](std::optional<int> part) { key = (key ^ (key >> 29)) * 0x9E3779B97F4A7C15 + part.value_or(-1); };
  mix(task);
  mix(origin.pid);
  if (!origin.pid) mix(origin.local_rank);
  mix(origin.rank);
  if (!origin.rank) mix(origin.group_rank);
  return key;
}

// The part around the rule's text, since a message may follow a screenful of progress bar.
std::string excerpt(const Message& message) {
  constexpr std::size_t kLead = 140;
  if (message.anchor <= kLead) return quote(message.text, kMaxQuote);
  const std::size_t start = message.anchor - std::min<std::size_t>(message.anchor, 2048);
  const std::string lead = mask_secrets(printable(message.text.substr(start, message.anchor - start)));
  const std::size_t space = lead.find(' ', lead.size() - std::min(lead.size(), kLead / 2));
  const std::string kept = "..." + (space == std::string::npos ? " " : lead.substr(space));
  return kept + quote(message.text.substr(message.anchor), kMaxQuote - kept.size());
}

}  // namespace

Workspace::Workspace(const Catalogue& rules, EntryBudget limit)
    : catalogue(rules), finder(catalogue), progress_words(Progress::words()), budget(limit) {}

// A message with its place. Its fields are captured only on demand: a repeat needs none.
struct PodLog::RuleMatch {
  const Matcher& matcher;
  const Rule& rule;
  const Message& message;
  const Batch::Line& line;
  const std::string& source;
  std::int64_t order;
  Origin origin;
  bool handled = false;
  std::optional<Fields> captured;
  std::string captured_host;

  Fields& fields() {
    if (!captured) captured = matcher.capture(message.rule, message.text);
    return *captured;
  }
};

void PodLog::take(const Batch& batch, const std::string& source) {
  std::size_t unread = 0;  // for progress, which a failure's own line never is
  for (const Message& message : workspace_.finder.find(batch)) {
    const Rule& rule = workspace_.catalogue.rules()[message.rule];
    if (rule.fails()) {
      progress_.read(batch, unread, message.line, order_, workspace_.progress_words);
      unread = message.line + 1;
    }
    RuleMatch seen{workspace_.catalogue.matcher(),
                   rule,
                   message,
                   batch.lines()[message.line],
                   source,
                   order_ + static_cast<std::int64_t>(message.line),
                   message.origin};
    if (rule.fails() && workspace_.forget_when_passed) forget_if_passed(seen);
    take(seen);
  }
  progress_.read(batch, unread, batch.lines().size(), order_, workspace_.progress_words);
  for (const Batch::Line& line : batch.lines()) {
    if (line.task) processes_.see({}, line.task);
  }
  keep_last_lines(batch);
  source_ = source;
  order_ += static_cast<std::int64_t>(batch.lines().size());
  if (epoch_began_ && time_of(batch.lines().front()) < epoch_began_) drop_evidence_before(*epoch_began_);
}

std::optional<WallTime> PodLog::time_of(const Batch::Line& line) const {
  const std::optional<WallTime> stamp = parse_stamp(line.stamp());
  return stamp ? stamp : workspace_.read_at;
}

void PodLog::forget_before(WallTime epoch) {
  epoch_began_ = epoch;
  drop_evidence_before(epoch);
}

void PodLog::drop_evidence_before(WallTime epoch) {
  restarts_.forget(epoch_.forget_before(epoch, restarts_.attempt()));
  processes_.forget_failures();
  waiting_code_.clear();
}

// A sidecar that starts late reads several epochs at once, and has nobody to tell it where the last one began.
void PodLog::forget_if_passed(const RuleMatch& seen) {
  if (last_failure_ && progress_.steps_after(last_failure_->order) > 1) {
    const bool went_on = last_failure_->time && progress_.last_time() >= *last_failure_->time + kPassedAfter;
    if (went_on || last_failure_->run != runs_) drop_evidence_before(WallTime::max());
  }
  last_failure_ = LastFailure{.order = seen.order, .run = runs_, .time = parse_stamp(seen.line.stamp())};
}

void PodLog::on_container_restart() {
  epoch_.end_container(progress_);
  begin_attempt();
}

void PodLog::take(RuleMatch& seen) {
  Origin& origin = seen.origin;
  if (origin.rank && !origin.two_ranks && processes_.role_is_named_rank())
    origin.local_rank = std::exchange(origin.rank, {});
  // The workers had all ended, and the launcher has not, so a rank that speaks again is a new process.
  if (restarts_.known_rank_is_new() && origin.rank && processes_.knows(*origin.rank)) begin_attempt();
  processes_.see(origin, seen.line.task);
  if (seen.rule.fails() && seen.matcher.captures_process(seen.message.rule)) {
    // A launcher speaks of another process.
    Fields& fields = seen.fields();
    Origin named{.rank = take_number(fields, "rank"),
                 .local_rank = take_number(fields, "local_rank"),
                 .pid = take_number(fields, "pid"),
                 .clock = origin.clock};
    if (named.rank > kMaxRank) named.rank.reset();
    if (named.local_rank > kMaxRank) named.local_rank.reset();
    if (named.pid == 0) named.pid.reset();
    if (const auto host = fields.extract("host")) named.host = seen.captured_host = quote(host.mapped(), kLongestField);
    if (named.rank || named.local_rank || named.pid) origin = named;
  }
  if (seen.rule.fails() && !seen.rule.fatal && seen.order - traceback_.ignored_at <= 4) seen.handled = true;
  if (seen.rule.waited && seen.rule.fatal && origin.rank && restarts_.attempt() == 0)
    processes_.see_waiting(*origin.rank);
  if (learn(seen) && seen.rule.role != Role::harmless) record(seen);
}

// False if the message is not to be recorded.
bool PodLog::learn(RuleMatch& seen) {
  switch (seen.rule.fact) {
    case Fact::none:
      return seen.rule.role != Role::context;
    case Fact::exception:
      return learn_exception(seen);
    case Fact::worker_exit:
      learn_exit(seen);
      return true;
    case Fact::progress_report:
    case Fact::dump_request:
      return true;
    case Fact::frame:
      learn_frame(seen);
      break;
    case Fact::ignored:
      traceback_.ignored_at = seen.order;
      break;
    case Fact::chained:
      if (EpochLog::Entry* caught = epoch_.find(traceback_.last_exception)) {
        if (seen.order - caught->last_order <= 4) caught->observation.handled = true;
      }
      break;
    case Fact::waiting_code:
      if (waiting_code_.empty() && !is_library_code(seen.fields()["file"])) {
        waiting_code_ = code_place(seen.fields()["file"], seen.fields()["line"], seen.fields()["function"]);
      }
      break;
    case Fact::worker_row:
      worker_row_ = {std::min(take_number(seen.fields(), "rank").value_or(0), kMaxRank),
                     std::min(take_number(seen.fields(), "local_rank").value_or(0), kMaxRank), seen.order};
      restarts_.on_launcher_summary();
      processes_.see_launcher();
      processes_.see_worker(worker_row_.rank, worker_row_.local_rank);
      break;
    case Fact::worker_stopped:
      processes_.see_launcher();
      if (const auto pid = take_number(seen.fields(), "pid")) processes_.see_stopped(*pid);
      break;
    case Fact::start:
      if (restarts_.banner_is_new()) begin_attempt();
      break;
    case Fact::communicator:
      processes_.see_world(take_number(seen.fields(), "size").value_or(0));
      if (seen.origin.pid) processes_.see_process(*seen.origin.pid, std::nullopt);
      break;
    case Fact::interface:
      processes_.see_address(seen.origin, seen.fields()["interface"], seen.fields()["address"]);
      break;
    case Fact::transport:
      transport_ = quote(seen.fields()["transport"], 16);
      break;
    case Fact::preflight:
      preflight_line_ = seen.message.text.substr(std::min(seen.message.text.find('{'), seen.message.text.size()));
      break;
    case Fact::success:
      progress_.finish(seen.order);
      break;
  }
  return false;
}

void PodLog::learn_frame(RuleMatch& seen) {
  if (seen.order - traceback_.ignored_at <= 4) traceback_.ignored_at = seen.order;
  if (seen.order - traceback_.last_frame > kNearby) traceback_.code.clear();
  traceback_.last_frame = seen.order;
  if (is_library_code(seen.message.text)) return;
  Fields& fields = seen.fields();
  if (fields["file"].empty()) return;
  traceback_.code = code_place(fields["file"], fields["line"], fields["function"]);
  traceback_.code_rank = seen.origin.rank;
}

// A line that merely mentions an exception is not one.
bool PodLog::learn_exception(RuleMatch& seen) {
  std::string_view before = seen.message.text.substr(0, seen.message.anchor);
  while (!before.empty() && is_host_character(before.back())) before.remove_suffix(1);
  const bool in_traceback = seen.order - traceback_.last_frame <= kNearby;
  const bool logged_as_error = before.ends_with("stderr ") || (before.ends_with("] ") && contains(before, "ERROR"));
  if (!is_only_prefixes(before) && !logged_as_error && (!in_traceback || seen.order - traceback_.last_frame > 4))
    return false;
  seen.handled = seen.order - traceback_.ignored_at <= 4 || contains(before, "WARN") || before.starts_with("[W") ||
                 (seen.origin.clock.starts_with('W')) || contains(before, "]:W");
  traceback_.ignored_at = -1000;
  return true;
}

void PodLog::learn_exit(RuleMatch& seen) {
  processes_.see_launcher();
  restarts_.on_worker_exit(seen.origin.local_rank && seen.origin.pid);
  if (!seen.origin.local_rank && seen.order - worker_row_.order <= 2) {
    seen.origin.rank = worker_row_.rank;
    seen.origin.local_rank = worker_row_.local_rank;
  }
  if (seen.origin.pid) processes_.see_process(*seen.origin.pid, seen.origin.rank);
}

void PodLog::begin_attempt() {
  restarts_.restart();
  progress_.restart();
  ++runs_;
}

void PodLog::record(RuleMatch& seen) {
  const std::uint64_t key =
      process_key(seen.message.rule, seen.origin, seen.line.task, runs_) + (seen.handled ? 1 << 30 : 0);
  EpochLog::Entry* entry = epoch_.find(key);
  if (entry != nullptr) {
    record_repeat(seen, *entry);
  } else {
    const EpochLog::Added added = epoch_.add(key, seen.message.rule, seen.order, progress_);
    if (added.entry == nullptr) return;
    entry = added.entry;
    entry->task = seen.line.task;
    describe(seen, entry->observation, added.quoted);
  }
  entry->last_order = seen.order;
  if (workspace_.budget.is_live) {
    const std::optional<WallTime> time = time_of(seen.line);
    if (time != entry->observation.time) entry->observation.repeated_at = time;
    if (seen.rule.fails()) entry->observation.progress_before = progress_.last_time();
  }
  if (seen.rule.fact == Fact::exception) traceback_.last_exception = key;
}

void PodLog::record_repeat(RuleMatch& seen, EpochLog::Entry& entry) {
  Observation& observation = entry.observation;
  const std::int64_t count = observation.count + 1;
  // The process went on from the last one, or caught it, so this one is what counts.
  const bool is_much_later = workspace_.budget.is_live && seen.rule.fact == Fact::exception &&
                             observation.last_time() && time_of(seen.line) > *observation.last_time() + kSameFailure;
  const bool went_on = seen.rule.fails() && !seen.rule.fatal && (entry.steps_after(progress_) > 1 || is_much_later);
  if ((went_on && !observation.uncaught) || observation.handled != seen.handled) {
    describe(seen, observation, !observation.text.empty());
  } else if (seen.rule.blame == Blame::peer && count < 16 && seen.fields()["peer"] != observation.fields["peer"]) {
    observation.fields["other_peer"] = quote(seen.fields()["peer"], kLongestField);
  }
  observation.count = count;
}

void PodLog::describe(RuleMatch& seen, Observation& observation, bool quoted) {
  const Origin& origin = seen.origin;
  observation = {.weight = seen.rule.fails() ? seen.rule.weight : 0,
                 .source = seen.source,
                 .line = seen.line.number,
                 .text = quoted ? excerpt(seen.message) : "",
                 .rank = origin.rank,
                 .local_rank = origin.local_rank,
                 .pid = origin.pid,
                 .host = std::string(origin.host.substr(0, kLongestField)),
                 .order = seen.order,
                 .time = parse_stamp(seen.line.stamp()),
                 .clock = parse_clock(origin.clock),
                 .attempt = restarts_.attempt(),
                 .uncaught = origin.uncaught && seen.order - traceback_.last_frame <= kNearby,
                 .handled = seen.handled};
  for (const auto& [name, value] : seen.fields()) {
    const bool is_word = value.size() <= 16 && std::all_of(value.begin(), value.end(), is_host_character);
    if (is_word || quoted || name != "detail") observation.fields[name] = is_word ? value : quote(value, kLongestField);
  }
  if (!origin.group.empty()) observation.fields["group"] = origin.group.substr(0, 64);
  if (origin.group_rank && origin.group_rank != origin.rank) {
    observation.fields["group_rank"] = std::to_string(*origin.group_rank);
  }
  if (quoted && seen.order - traceback_.last_frame <= 4 && traceback_.code_rank == origin.rank &&
      !traceback_.code.empty()) {
    observation.fields["code"] = traceback_.code;
  }
}

void PodLog::keep_last_lines(const Batch& batch) {
  const std::size_t size = batch.lines().size();
  for (std::size_t i = size - std::min(size, kLastLines); i < size; ++i) {
    if (last_lines_.size() < kLastLines) {
      last_lines_.emplace_back();
    } else {
      std::rotate(last_lines_.begin(), last_lines_.begin() + 1, last_lines_.end());
    }
    last_lines_.back().first = order_ + static_cast<std::int64_t>(i);
    last_lines_.back().second = batch.text(batch.lines()[i]).substr(0, 2 * kLongestLastLine);
  }
}

Digest PodLog::digest() const {
  Digest digest{.source = source_,
                .lines = static_cast<std::uint64_t>(order_),
                .transport = transport_,
                .rdma_errors = epoch_.rdma_errors()};
  digest.last_step = progress_.last_step();
  digest.last_progress_at = progress_.last_time();
  std::int64_t last_result = -1;
  for (const auto& [order, text] : last_lines_) {
    digest.last_lines.push_back(quote(text, kLongestLastLine));
    if (is_result_row(text)) last_result = order;
  }
  std::vector<int> waiting;
  bool placed_code = waiting_code_.empty();
  digest.observations.reserve(epoch_.entries().size());
  for (const EpochLog::Entry& entry : epoch_.entries()) {
    const Rule& rule = workspace_.catalogue.rules()[entry.rule];
    Observation& observation = digest.observations.emplace_back(entry.observation);
    observation.rule = rule.id;
    observation.reason = rule.reason;
    // Processes that have finished their work complain as the others leave.
    const bool is_parting = progress_.finished() && rule.weight <= kWaitingWeight && rule.reason == reasons::kPeerLost;
    observation.steps_after = last_result > entry.last_order || is_parting ? 2 : entry.steps_after(progress_);
    processes_.identify(observation, entry.task);
    if (rule.waited && observation.rank && observation.attempt == 0 && (rule.fatal || observation.steps_after < 2))
      waiting.push_back(*observation.rank);
    if (rule.waited && !std::exchange(placed_code, true)) observation.fields["code"] = waiting_code_;
  }
  digest.waiting = RankSet(std::move(waiting));
  processes_.describe(digest);
  if (epoch_.overflowed())
    digest.notes.emplace_back("Too many processes reported errors; only the first were kept apart.");
  return digest;
}

}  // namespace whichrank::diagnosis
