// What a pod's lines come to, once it is known what followed each message.

#include <utility>

#include "lib/evidence/limits.h"
#include "lib/evidence/log/pod_log.h"
#include "lib/evidence/mask.h"
#include "lib/rules/field_names.h"
#include "lib/rules/matcher.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kLastLines = 5;
constexpr std::size_t kLongestLastLine = 200;

// In lines. A loop of waiting may be followed by the traceback of the signal that ended it.
constexpr std::int64_t kMessageFromEnd = 8;
constexpr std::int64_t kLoopFromEnd = 80;
constexpr std::int64_t kLoopRepeats = 3;
constexpr std::int64_t kWentOnFromMention = 24;

bool has_field(const Observation& seen, const char* name, std::string_view value) {
  const auto found = seen.fields.find(name);
  return found != seen.fields.end() && found->second == value;
}

}  // namespace

void PodLog::read_later_output(Pass& pass, std::size_t end) {
  if (!open_errors_.empty()) later_output_.read(pass.batch, pass.unfollowed, end, order_, workspace_.read_at);
}

void PodLog::await_exit(EpochLog::Entry& entry) {
  entry.final_output.reset();
  open_errors_.insert(entry.key);
  // A live log forgets entries, and may never report an exit.
  if (open_errors_.size() > 2 * epoch_.entries().size())
    std::erase_if(open_errors_, [&](std::uint64_t key) { return epoch_.find(key) == nullptr; });
}

// What is printed after an exit is the launcher's, or another process's.
void PodLog::close_open_errors() {
  for (const std::uint64_t key : std::exchange(open_errors_, {})) {
    if (EpochLog::Entry* entry = epoch_.find(key)) entry->final_output = later_output_.after(entry->last_order);
  }
}

int PodLog::steps_after(const EpochLog::Entry& entry, const Rule& rule, std::int64_t last_result) const {
  const Observation& seen = entry.observation;
  const int steps = entry.steps_after(progress_);
  // A job's standard output may be read after its standard error.
  if (seen.source != source_) return std::min(steps, kStepsPastError);
  // Processes that have finished their work complain as the others leave.
  const bool is_parting = progress_.finished() && rule.weight <= kWaitingWeight && rule.reason == reasons::kPeerLost;
  const bool is_routine = steps > 0 && seen.fields.contains(field::kRecurs);
  const bool was_an_aside = has_field(seen, field::kTraceback, field::kMentioned) &&
                            (steps > 0 || order_ - entry.last_order > kWentOnFromMention);
  const bool went_on = is_parting || is_routine || was_an_aside || last_result > entry.last_order;
  return went_on ? std::max(steps, kStepsPastError) : steps;
}

void PodLog::describe_in_whole_file(const EpochLog::Entry& entry, const Rule& rule, Observation& seen) const {
  if (torchrun_.never_restarted()) {
    seen.attempt -= static_cast<int>(
        std::upper_bound(guessed_attempts_.begin(), guessed_attempts_.end(), seen.attempt) - guessed_attempts_.begin());
  }
  if (seen.count > 1 && rule.role != Role::context) seen.fields[field::kLastLine] = std::to_string(entry.last_line);
  const std::int64_t from_end = seen.count >= kLoopRepeats ? kLoopFromEnd : kMessageFromEnd;
  if (rule.is(Trait::last_words) && seen.steps_after == 0 && order_ - entry.last_order <= from_end)
    seen.fields[field::kAtEnd] = "true";
}

// Each rule that follows the end says in its field `lines` how far back it looks.
std::optional<Observation> PodLog::fatal_last_line() const {
  if (progress_.finished()) return std::nullopt;
  const std::vector<Rule>& rules = workspace_.catalogue.rules();
  for (std::size_t index = 0; index < rules.size(); ++index) {
    const Rule& rule = rules[index];
    if (rule.follows != Fact::end) continue;
    const auto reach = rule.fields.find("lines");
    for (const LastLines::Line* line :
         last_lines_.last(reach == rule.fields.end() ? 1 : Cursor(reach->second).number().value_or(1))) {
      const bool cuts_traceback = line->order == order_ - 1 && tracebacks_.is_cut_off_at(line->order);
      const bool is_fatal =
          !last_lines_.is_explained(*line) && workspace_.catalogue.matcher().matches(index, line->text);
      if ((!is_fatal && !cuts_traceback) || progress_.steps_after(line->order) > 0) continue;
      const std::string detail = is_fatal ? quote(line->text, kMaxField) : "a traceback that is cut off";
      return Observation{.rule = rule.id,
                         .reason = rule.reason,
                         .source = source_,
                         .line = line->number,
                         .text = quote(line->text, kMaxQuote),
                         .order = line->order,
                         .attempt = restarts_.attempt(),
                         .fields = {{field::kDetail, detail}, {field::kAtEnd, "true"}}};
    }
  }
  return std::nullopt;
}

// Of whole files the judge decides, for all pods at once. A sidecar on its own has one pod, and decides itself.
// With an operator, epochs do this work.
void PodLog::mark_earlier_runs(Digest& digest) const {
  if (workspace_.budget.is_live && !workspace_.forget_when_passed) return;
  const RunBoundaries::Lines certain = boundaries_.certain();
  const RunBoundaries::Lines possible = boundaries_.possible();
  const bool trains_again = workspace_.budget.is_live && progress_.steps_after(possible.end) >= kStepsPastError;
  for (std::size_t i = 0; i < epoch_.entries().size(); ++i) {
    const std::int64_t order = epoch_.entries()[i].last_order;
    auto& fields = digest.observations[i].fields;
    const bool is_before_rerun = precedes_rerun(epoch_.entries()[i]);
    if (is_before_rerun || certain.contains(order) || possible.contains(order) || order < reruns_.possible_start()) {
      fields[field::kEarlierRun] =
          is_before_rerun || certain.contains(order) || trains_again ? field::kCertain : field::kPossible;
    }
    if (last_rerun_.between && (is_before_rerun || i + 1 == epoch_.entries().size()))
      fields[kBetweenRunsField] = std::to_string(static_cast<std::int64_t>(unix_seconds(*last_rerun_.between)));
  }
}

bool PodLog::precedes_rerun(const EpochLog::Entry& entry) const { return entry.last_order < last_rerun_.order; }

Digest PodLog::digest() const {
  Digest digest{.source = source_,
                .lines = static_cast<std::uint64_t>(order_),
                .last_step = progress_.last_step(),
                .last_progress_at = progress_.last_time(),
                .step_time = workspace_.budget.is_live ? progress_.step_time() : std::nullopt,
                .nan_run = loss_.nan_run(),
                .finite_loss_at = loss_.finite_at(),
                .transport = transport_,
                .rdma_errors = epoch_.rdma_errors()};
  std::int64_t last_result = -1;
  for (const LastLines::Line* line : last_lines_.last(kLastLines)) {
    digest.last_lines.push_back(quote(line->text, kLongestLastLine));
    if (is_result_row(line->text)) last_result = line->order;
  }
  const bool is_whole_file = !workspace_.budget.is_live;
  std::vector<int> waiting;
  bool placed_code = waiting_code_.empty();
  digest.observations.reserve(epoch_.entries().size());
  for (const EpochLog::Entry& entry : epoch_.entries()) {
    const Rule& rule = workspace_.catalogue.rules()[entry.rule];
    Observation& seen = digest.observations.emplace_back(entry.observation);
    seen.rule = rule.id;
    seen.reason = rule.reason;
    seen.steps_after = steps_after(entry, rule, last_result);
    if (rule.fails() && !rule.reports_exit() && !seen.handled) {
      const OutputAfterError output = entry.final_output.value_or(later_output_.after(entry.last_order));
      seen.is_last_output = output.is_none;
      seen.output_until = output.until;
    }
    if (is_whole_file) describe_in_whole_file(entry, rule, seen);
    if (epoch_.dropped_some(entry.rule)) seen.fields[field::kOthersDropped] = "true";
    if (precedes_rerun(entry)) continue;
    processes_.identify(seen, entry.task);
    if (!rule.waited) continue;
    if (seen.rank && seen.attempt == 0 && (rule.fatal || seen.steps_after < kStepsPastError))
      waiting.push_back(*seen.rank);
    if (!placed_code) seen.fields[field::kCode] = waiting_code_;
    placed_code = true;
  }
  mark_earlier_runs(digest);
  if (std::optional<Observation> last = is_whole_file ? fatal_last_line() : std::nullopt)
    digest.observations.push_back(std::move(*last));
  digest.waiting = RankSet(std::move(waiting));
  processes_.describe(digest);
  if (epoch_.overflowed())
    digest.notes.emplace_back("Too many processes reported errors; only the first were kept apart.");
  return digest;
}

}  // namespace whichrank::diagnosis
