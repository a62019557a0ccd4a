#include "lib/evidence/log/pod_log.h"

#include <utility>

#include "lib/evidence/decode/stamps.h"
#include "lib/evidence/limits.h"
#include "lib/evidence/mask.h"
#include "lib/evidence/user_code.h"
#include "lib/rules/field_names.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

constexpr Seconds kSameFailure = 1min;  // a message that comes again after this long is another occurrence
constexpr Seconds kPassedAfter = 5s;    // progress this long after a failure is not output that was flushed at exit
constexpr std::size_t kRecentErrors = 8;
constexpr std::int64_t kRepeatsWithPeer = 16;  // later ones are not searched for another peer

constexpr std::int64_t kRetracted = 2;  // lines

// A wrapper that only says that something ended, or that no rule but the general ones knows.
bool says_no_more(const Rule& wrapper) { return wrapper.fact == Fact::exception || wrapper.weight < kGaveUpWeight; }

bool is_same_exception(const Observation& earlier, const RuleMatch& later) {
  const auto type = earlier.fields.find(field::kException);
  return type != earlier.fields.end() && contains(later.message.text, type->second);
}

RerunDetector::Failure describe_for_reruns(const RuleMatch& seen, const Rule& matched) {
  const auto traceback = seen.context.find(field::kTraceback);
  const bool is_plain = traceback != seen.context.end() && traceback->second == field::kPlain;
  const bool is_supervisors = matched.fact == Fact::worker_exit || seen.rule->is(Trait::final);
  const bool ends_rank = seen.uncaught || seen.rule->fatal;
  return {.order = seen.order,
          .rank = is_supervisors ? std::nullopt : seen.origin.rank,
          .is_uncaught = seen.uncaught,
          .ends_rank = ends_rank,
          .ends_process = ends_rank || is_plain || is_supervisors,
          .is_rendezvous = seen.rule->reason == reasons::kRendezvousFailed,
          .is_own_fault = !is_supervisors && seen.rule->weight >= kOwnFaultWeight};
}

}  // namespace

Workspace::Workspace(const Catalogue& rules, EntryBudget limit)
    : catalogue(rules), finder(catalogue), progress_words(Progress::words()), budget(limit) {
  if (budget.is_live) loss_words.emplace(LossWatch::words());
  for (std::size_t i = 0; i < catalogue.rules().size(); ++i) {
    if (const Fact fact = catalogue.rules()[i].follows; fact != Fact::none) followers.emplace(fact, i);
  }
}

std::optional<std::size_t> Workspace::rule_after(Fact fact) const {
  const auto found = followers.find(fact);
  if (found == followers.end()) return std::nullopt;
  return found->second;
}

void PodLog::take(const Batch& batch, const std::string& source) {
  Pass pass{.batch = batch, .source = source};
  if (source != source_) {
    boundaries_.on_new_source(order_);
    reruns_ = RerunDetector(progress_);
  }
  for (const Message& message : workspace_.finder.find(batch)) {
    follow(pass, message.line);
    take(pass, message);
    pass.unmatched = message.line + 1;
  }
  follow(pass, batch.lines().size());
  read_later_output(pass, batch.lines().size());
  progress_.read(batch, pass.unread, batch.lines().size(), order_, workspace_.progress_words);
  if (workspace_.loss_words)
    loss_.read(batch, source, workspace_.read_at, *workspace_.loss_words, workspace_.progress_words);
  reruns_.read(batch, pass.untimed, batch.lines().size(), order_);
  begin_run(reruns_.shown_by_steps());
  for (const Batch::Line& line : batch.lines()) {
    if (line.task) processes_.see({}, line.task);
  }
  last_lines_.take(batch, order_);
  source_ = source;
  order_ += static_cast<std::int64_t>(batch.lines().size());
  if (epoch_began_ && time_of(batch.lines().front()) < epoch_began_) drop_evidence_before(*epoch_began_);
}

void PodLog::take(Pass& pass, const Message& message) {
  const Rule& rule = workspace_.catalogue.rules()[message.rule];
  const bool is_start = rule.fact == Fact::start || rule.fact == Fact::launch;
  if (rule.fails() || rule.fact == Fact::served || rule.fact == Fact::echo || is_start) {
    progress_.read(pass.batch, pass.unread, message.line, order_, workspace_.progress_words);
    pass.unread = message.line + 1;
  }
  reruns_.read(pass.batch, std::exchange(pass.untimed, message.line + 1), message.line + 1, order_);
  if (is_start) {
    const RerunDetector::Start start{.order = order_ + static_cast<std::int64_t>(message.line),
                                     .time = parse_stamp(pass.batch.lines()[message.line].stamp()),
                                     .host = message.origin.host,
                                     .is_launcher = rule.fact == Fact::launch};
    begin_run(reruns_.shown_by_start(start));
    reruns_.on_start(start);
  }
  RuleMatch seen{.matcher = workspace_.catalogue.matcher(),
                 .message = message,
                 .line = pass.batch.lines()[message.line],
                 .source = pass.source,
                 .order = order_ + static_cast<std::int64_t>(message.line),
                 .rule = &rule,
                 .origin = message.origin};
  if (rule.fails() && workspace_.forget_when_passed) forget_if_passed(seen);
  read_later_output(pass, message.line);
  pass.unfollowed = message.line + 1;
  if (rule.reports_exit()) close_open_errors();
  if (rule.fact == Fact::frame) later_output_.on_frame(seen.order);
  if (rule.role != Role::harmless && rule.fact != Fact::worker_stopped) later_output_.on_message(seen.order);
  if (rule.fails()) later_output_.on_error(seen.order, time_of(seen.line));
  take(seen);
}

void PodLog::expect(Fact fact, std::int64_t until) {
  if (const auto rule = workspace_.rule_after(fact)) follower_ = {.rule = *rule, .until = until};
}

// Some lines have no words of their own to be found by, and are known only by what they follow.
void PodLog::follow(Pass& pass, std::size_t end) {
  const Matcher& matcher = workspace_.catalogue.matcher();
  for (std::size_t i = pass.unmatched; i < end && order_ + static_cast<std::int64_t>(i) <= follower_.until; ++i) {
    const std::string_view text = pass.batch.text(pass.batch.lines()[i]);
    if (!matcher.matches(follower_.rule, text)) continue;
    std::size_t anchor = text.size();
    for (const auto& [name, value] : matcher.capture(follower_.rule, text))
      anchor = std::min(anchor, text.rfind(value));
    take(pass, {.rule = follower_.rule,
                .line = i,
                .text = text,
                .anchor = anchor,
                .origin = parse_origin(text.substr(0, anchor))});
  }
}

std::optional<WallTime> PodLog::time_of(const Batch::Line& line) const {
  // A sidecar on its own dates its epochs by when it read the progress, and a file's stamps may be from any clock.
  if (workspace_.forget_when_passed && workspace_.read_at) return workspace_.read_at;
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
  close_open_errors();
  epoch_.end_container(progress_);
  loss_ = {};
  boundaries_.on_new_source(order_);
  begin_attempt();
}

void PodLog::take(RuleMatch& seen) {
  Origin& origin = seen.origin;
  if (origin.rank && !origin.two_ranks && processes_.role_is_named_rank()) {
    origin.local_rank = origin.rank;
    origin.rank.reset();
  }
  // The workers had all ended, and the launcher has not, so a rank that speaks again is a new process.
  if (restarts_.known_rank_is_new() && origin.rank && processes_.knows(*origin.rank)) {
    begin_attempt();
    if (!workspace_.budget.is_live) guessed_attempts_.push_back(restarts_.attempt());
  }
  processes_.see(origin, seen.line.task);
  if (seen.rule->fails()) return take_error(seen);
  last_lines_.explain(seen.order);
  // A warning that NCCL repeats once training has begun is left from its start-up.
  const bool is_stale = seen.order == echo_at_ && progress_.advances().training && seen.rule->follows == Fact::none;
  if (seen.rule->role == Role::warning && !is_stale) record(seen);
  learn(seen);
}

void PodLog::take_error(RuleMatch& seen) {
  const Raised raised = tracebacks_.on_error(seen);
  if (!raised.is_exception) return;
  last_lines_.explain(seen.order);
  if (contains(seen.before(), " what():  ")) seen.context[field::kTerminate] = "true";
  const Rule& matched = *seen.rule;
  const Rule* stand_in = nullptr;
  if (raised.site == Raised::Site::own_code) stand_in = workspace_.catalogue.rule(matched.in_own_code);
  if (raised.site == Raised::Site::waiting) stand_in = workspace_.catalogue.rule(matched.while_waiting);
  if (stand_in != nullptr) seen.rule = stand_in;
  if (raised.cause && yields_to_cause(seen, *raised.cause)) return;

  const Origin printer = seen.origin;
  const RerunDetector::Failure failure = describe_for_reruns(seen, matched);
  if (!seen.handled && !workspace_.budget.is_live) {
    if (const auto rerun = reruns_.shown_by(failure)) {
      begin_run(rerun);
      processes_.see(printer, seen.line.task);
    }
    reruns_.on_failure(failure, seen.line);
  }
  if (seen.matcher.captures_process(seen.message.rule)) seen.adopt_named_process();
  if (matched.waited && matched.fatal && seen.origin.rank && restarts_.attempt() == 0)
    processes_.see_waiting(*seen.origin.rank);
  if (matched.fact == Fact::worker_exit) {
    restarts_.on_worker_exit(seen.origin.local_rank && seen.origin.pid);
    torchrun_.on_exit(seen, processes_);
    if (restarts_.known_rank_is_new()) reruns_.on_launcher_at_work();
  }
  const std::uint64_t key = record(seen);
  follow_runs(seen, matched);
  recent_errors_.push_back({.key = key, .order = seen.order});
  if (recent_errors_.size() > kRecentErrors) recent_errors_.erase(recent_errors_.begin());
  seen.origin = printer;
  if (raised.in_traceback) tracebacks_.on_recorded(seen, key);
}

void PodLog::follow_runs(const RuleMatch& seen, const Rule& matched) {
  if (seen.handled) return;
  const bool is_exit = matched.fact == Fact::worker_exit;
  boundaries_.on_failure({.order = seen.order,
                          .dead_rank = seen.uncaught ? seen.origin.rank : std::nullopt,
                          .is_deadly = seen.uncaught || seen.rule->fatal,
                          .is_final = seen.rule->is(Trait::final),
                          .is_own_fault = seen.rule->weight >= kOwnFaultWeight,
                          .is_exit_mid_run = is_exit && restarts_.known_rank_is_new()});
  if (const auto first_rank = is_exit ? torchrun_.take_end_of_summary() : std::nullopt)
    boundaries_.on_launcher_summary(seen.order, *first_rank);
}

// The root of a chain of exceptions leads, unless only its wrapper says what happened.
bool PodLog::yields_to_cause(RuleMatch& seen, std::uint64_t cause) {
  EpochLog::Entry* const entry = epoch_.find(cause);
  if (entry == nullptr) return false;
  Observation& root = entry->observation;
  if (!is_same_exception(root, seen)) root.fields[field::kSuperseded] = "true";
  const auto name = root.fields.find(field::kException);
  const bool is_control_flow =
      name != root.fields.end() && (name->second == "StopIteration" || name->second == "Empty");
  if (is_control_flow || !says_no_more(*seen.rule)) {
    root.handled = root.handled || workspace_.catalogue.rules()[entry->rule].fact == Fact::exception;
    return false;
  }
  entry->last_order = seen.order;
  if (seen.rule->fact != Fact::exception) return false;
  const Observation wrapper = seen.observe(!root.text.empty());
  if (const auto type = wrapper.fields.find(field::kException); type != wrapper.fields.end())
    root.fields[field::kWrapper] = type->second;
  // The root's frames end where it was caught, which may be inside a library.
  if (const auto code = wrapper.fields.find(field::kCode); code != wrapper.fields.end()) root.fields.insert(*code);
  return true;
}

void PodLog::retract(RuleMatch& seen) {
  const std::int64_t lines = seen.take_number("lines").value_or(kRetracted);
  for (const RecentError& recent : recent_errors_) {
    EpochLog::Entry* const entry = seen.order - recent.order <= lines ? epoch_.find(recent.key) : nullptr;
    if (entry == nullptr || workspace_.catalogue.rules()[entry->rule].fatal) continue;
    Observation& error = entry->observation;
    const auto traceback = error.fields.find(field::kTraceback);
    const bool ended_a_process =
        error.uncaught || (traceback != error.fields.end() && traceback->second == field::kPlain);
    const bool is_anothers = error.pid && seen.origin.pid && error.pid != seen.origin.pid;
    if (!ended_a_process && !is_anothers) error.handled = true;
  }
}

void PodLog::begin_attempt() {
  restarts_.restart();
  progress_.restart();
  ++runs_;
}

// A later run has its own processes and attempts. A live log's runs are told apart by epochs.
void PodLog::begin_run(const std::optional<RerunDetector::Rerun>& rerun) {
  if (!rerun || workspace_.budget.is_live) return;
  if (!rerun->follows_death) drop_evidence_before(WallTime::max());
  last_rerun_ = *rerun;
  runs_ += reruns_.silences() + 1;
  boundaries_.on_rerun(rerun->order);
  progress_.forget_before(rerun->order);
  reruns_ = RerunDetector(progress_);
  processes_ = ProcessRegistry(workspace_.budget.most / 2);
  restarts_ = {};
  torchrun_ = {};
  guessed_attempts_.clear();
  waiting_code_.clear();
}

Observation PodLog::observe(RuleMatch& seen, bool quoted) const {
  Observation observation = seen.observe(quoted);
  observation.attempt = restarts_.attempt();
  return observation;
}

// Returns the key of the entry.
std::uint64_t PodLog::record(RuleMatch& seen) {
  const std::size_t rule = seen.rule - workspace_.catalogue.rules().data();
  const auto traceback = seen.context.find(field::kTraceback);
  const bool is_aside = traceback != seen.context.end() && traceback->second == field::kMentioned;
  // An error that was caught must not hide a later one of the same rule and process.
  const std::uint64_t kind = seen.handled ? 1 : is_aside ? 2 : seen.uncaught ? 3 : 0;
  // A pod that prints nothing else may time out in two runs alike.
  const bool is_timeout = !workspace_.budget.is_live && seen.rule->waited && seen.rule->fatal;
  const std::uint64_t run =
      runs_ + (seen.rule->fails() && !seen.handled ? boundaries_.starts() : 0) + (is_timeout ? reruns_.silences() : 0);
  const std::uint64_t key = seen.process_key() * 0x9E3779B97F4A7C15 + (run << 32) + (kind << 28) + rule;
  EpochLog::Entry* entry = epoch_.find(key);
  if (entry != nullptr) {
    record_repeat(seen, *entry);
  } else {
    const EpochLog::Added added = epoch_.add(key, rule, seen.order, progress_);
    if (added.entry == nullptr) return key;
    entry = added.entry;
    entry->task = seen.line.task;
    entry->observation = observe(seen, added.quoted);
  }
  entry->last_order = seen.order;
  entry->last_line = seen.line.number;
  if (seen.rule->fails() && !seen.handled) await_exit(*entry);
  if (seen.origin.pid && contains(seen.message.text, "x across cluster]"))
    entry->observation.fields[field::kForSeveral] = "true";
  const std::optional<WallTime> time = time_of(seen.line);
  if (time != entry->observation.time) entry->observation.repeated_at = time;
  if (workspace_.budget.is_live && seen.rule->fails()) entry->observation.progress_before = progress_.last_time();
  return key;
}

void PodLog::record_repeat(RuleMatch& seen, EpochLog::Entry& entry) {
  Observation& observation = entry.observation;
  const std::int64_t count = observation.count + 1;
  const bool may_recur = seen.rule->fails() && !seen.rule->fatal && !observation.uncaught;
  const int steps = may_recur ? entry.steps_after(progress_) : 0;
  const bool is_much_later = may_recur && workspace_.budget.is_live && seen.rule->fact == Fact::exception &&
                             observation.last_time() && time_of(seen.line) > *observation.last_time() + kSameFailure;
  const bool advanced = steps > 0 && progress_.advanced_since(entry.last_order);
  const bool recurs = advanced && observation.fields.contains(field::kRecurs);
  const bool is_other_exception =
      may_recur && seen.rule->fact == Fact::exception && !is_same_exception(observation, seen);
  const bool printed_since = may_recur && !entry.final_output && later_output_.after(entry.last_order).until;
  // The process went on from the last one, or caught it, so this one is what counts.
  const bool went_on = steps >= kStepsPastError || recurs || is_much_later;
  if (went_on || (printed_since && seen.rule->fact == Fact::exception) || observation.handled != seen.handled) {
    observation = observe(seen, !observation.text.empty());
  } else if (is_other_exception) {
    observation.fields[field::kSuperseded] = "true";
  } else if (seen.rule->blame == Blame::peer && count < kRepeatsWithPeer &&
             seen.fields()["peer"] != observation.fields["peer"]) {
    observation.fields["other_peer"] = quote(seen.fields()["peer"], kMaxField);
  }
  if (advanced) observation.fields[field::kRecurs] = "true";
  observation.count = count;
}

// For context, of which only the last occurrence matters.
void PodLog::record_latest(RuleMatch& seen, std::uint64_t process) {
  const std::uint64_t key = process * 0x9E3779B97F4A7C15 + seen.message.rule;
  EpochLog::Entry* entry = epoch_.find(key);
  if (entry == nullptr) entry = epoch_.add(key, seen.message.rule, seen.order, progress_).entry;
  if (entry == nullptr) return;
  entry->observation = observe(seen, seen.rule->fact == Fact::frame);
  entry->observation.text.clear();
  if (process != 0) entry->task = seen.line.task;
  entry->last_order = seen.order;
}

}  // namespace whichrank::diagnosis
