#include "lib/evidence/log/epoch_log.h"

#include "lib/rules/cursor.h"

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kFirstOfRule = 4;  // these are quoted, and never crowded out by another rule's flood
constexpr int kCompletionStatuses = 32;

std::optional<int> rdma_status(const Observation& seen) {
  const auto field = seen.fields.find("status");
  if (field == seen.fields.end()) return std::nullopt;
  const int status = Cursor(field->second).number().value_or(0);
  if (status <= 0 || status >= kCompletionStatuses) return std::nullopt;
  return status;
}

}  // namespace

EpochLog::Entry* EpochLog::find(std::uint64_t key) {
  const auto found = by_key_.find(key);
  return found == by_key_.end() ? nullptr : &entries_[found->second];
}

bool EpochLog::has_room(std::size_t rule) {
  const std::size_t of_rule = by_rule_[rule].entries;
  if (of_rule < kFirstOfRule) return budget_.used < budget_.most;
  return of_rule < budget_.most / 3 && budget_.used < budget_.most * 3 / 4;
}

EpochLog::Added EpochLog::add(std::uint64_t key, std::size_t rule, std::int64_t order, const Progress& progress) {
  if (!has_room(rule) && (budget_.is_live || order >= evict_again_at_)) {
    evict(progress);
    evict_again_at_ = order + std::ssize(entries_);  // keeps the cost linear when nothing can be evicted
  }
  if (!has_room(rule)) {
    overflowed_ = true;
    by_rule_[rule].dropped_some = true;
    return {};
  }
  RuleUse& use = by_rule_[rule];
  if (progress.steps_after(use.last_order) > 1) use.quoted = 0;
  const bool quoted = budget_.is_live || use.quoted < kFirstOfRule;
  ++use.entries;
  ++use.quoted;
  use.last_order = order;
  ++budget_.used;
  by_key_[key] = entries_.size();
  return {&entries_.emplace_back(Entry{.key = key, .rule = rule}), quoted};
}

// Errors that the job went on from go first. In a live log, so does the older half of any flood.
void EpochLog::evict(const Progress& progress) {
  std::unordered_map<std::size_t, std::size_t> newest;
  for (std::size_t i = 0; i < entries_.size(); ++i) newest[entries_[i].rule] = i;

  std::unordered_map<std::size_t, std::size_t> seen_of_rule;
  std::vector<bool> doomed(entries_.size());
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    const Entry& entry = entries_[i];
    const Observation& seen = entry.observation;
    const std::size_t place = seen_of_rule[entry.rule]++;
    const bool passed = seen.handled || (entry.steps_after(progress) > 1 && !seen.uncaught);
    const bool is_older_half = place >= kFirstOfRule && place < by_rule_[entry.rule].entries / 2 + kFirstOfRule / 2;
    doomed[i] = i != newest[entry.rule] && (passed || (budget_.is_live && is_older_half));
    if (doomed[i] && !passed && seen.rank) by_rule_[entry.rule].dropped_some = true;
    if (doomed[i] && !rdma_status(seen)) entries_[newest[entry.rule]].observation.count += seen.count;
  }
  remove(doomed);
}

void EpochLog::remove(const std::vector<bool>& doomed) {
  by_key_.clear();
  std::size_t kept = 0;
  for (std::size_t i = 0; i < entries_.size(); ++i) {
    Entry& entry = entries_[i];
    if (doomed[i]) {
      if (const auto status = rdma_status(entry.observation)) removed_rdma_errors_[*status] += entry.observation.count;
      --by_rule_[entry.rule].entries;
      --budget_.used;
      continue;
    }
    by_key_[entry.key] = kept;
    if (kept != i) entries_[kept] = std::move(entry);
    ++kept;
  }
  entries_.resize(kept);
}

void EpochLog::end_container(const Progress& progress) {
  for (Entry& entry : entries_) entry.final_steps = entry.steps_after(progress);
}

int EpochLog::forget_before(WallTime epoch, int attempt) {
  std::vector<bool> doomed;
  doomed.reserve(entries_.size());
  for (const Entry& entry : entries_) doomed.push_back(entry.observation.last_time() < epoch);
  remove(doomed);
  overflowed_ = false;
  for (auto& [rule, use] : by_rule_) use.dropped_some = use.dropped_some && use.entries > 0;

  int first = attempt;
  for (const Entry& entry : entries_) first = std::min(first, entry.observation.attempt);
  for (Entry& entry : entries_) {
    Observation& seen = entry.observation;
    seen.attempt -= first;
    if (seen.time && seen.time < epoch) {
      seen.time = seen.repeated_at;
      seen.clock.reset();
    }
  }
  return first;
}

std::map<int, std::int64_t> EpochLog::rdma_errors() const {
  std::map<int, std::int64_t> errors = removed_rdma_errors_;
  for (const Entry& entry : entries_) {
    if (const auto status = rdma_status(entry.observation)) errors[*status] += entry.observation.count;
  }
  return errors;
}

}  // namespace whichrank::diagnosis
