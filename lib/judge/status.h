#pragma once

#include <map>
#include <memory>

#include "lib/judge/evidence.h"
#include "lib/judge/incident.h"
#include "lib/model/verdict.h"

// All that a JobJudge says. Every output of every program is a function of it.
namespace whichrank::judge {

// One word for a job, with what it rests on. Without fresh evidence it is `unknown`.
class JobState {
 public:
  enum class Word { unknown, moving, idle, paused, stalled, failing, failed, ended };
  enum class Source { none, counters, stacks, output, dumps, cluster };

  JobState() = default;
  JobState(Word word, Source source, SteadyTime seen_at) : word_(word), source_(source), seen_at_(seen_at) {}
  // `missing` is a sentence. `last_seen` is when the job was last known to move, if ever.
  static JobState unknown(std::string missing, std::optional<SteadyTime> last_seen);

  Word word() const { return word_; }
  Source source() const { return source_; }
  std::optional<SteadyTime> seen_at() const { return seen_at_; }
  const std::string& missing() const { return missing_; }

 private:
  Word word_ = Word::unknown;
  Source source_ = Source::none;
  std::optional<SteadyTime> seen_at_;
  std::string missing_;
};

std::string_view to_string(JobState::Word word);
std::string_view to_string(JobState::Source source);

// A verdict that has been given, and not withdrawn.
struct Standing {
  std::shared_ptr<const Verdict> verdict;  // never null; a new object whenever it is revised
  WallTime began;                          // when the job stopped making progress
  WallTime given_at;                       // when it first was more than a pause
  std::int64_t digests = 0;                // how many pods' whole digests it rests on
  bool is_inherited = false;               // an earlier judge gave it, so it may lack its details
};

// All that must outlive a leader or an attempt.
struct JobMemory {
  Seconds longest_pause{};
  std::optional<WallTime> epoch;                 // when the job last recovered, in whole seconds
  std::map<std::string, WallTime> later_epochs;  // by UID, for pods whose node's clock is ahead of that
  std::optional<Standing> standing;

  std::optional<WallTime> epoch_of(const std::string& uid) const;
  std::int64_t epoch_id() const;
};

// The job's time since it first moved.
struct JobTimes {
  Seconds progress{};
  Seconds waiting{};  // in pauses, and for a straggler
  Seconds stalled{};  // in alarms
};

struct JobStatus {
  Phase phase = Phase::running;
  JobState state;
  JobMemory memory;
  std::optional<Verdict> slowdown;
  RankMap ranks;
  SamplingDirective directive;

  std::optional<SteadyTime> last_move;
  std::optional<SteadyTime> waits_since;  // since when its ranks are seen to wait, whatever it has printed
  std::optional<Seconds> step_time;       // by its NCCL calls, or else by the steps that it prints
  JobTimes times;
  Seconds still_for{};       // for how long the present pause or stall has been seen
  Seconds paused_seconds{};  // in all pauses that it came back from
  int stalls = 0;            // pauses and stalls so far
  int recoveries = 0;

  std::shared_ptr<const Verdict> withdrawn;  // the last that the job recovered from
  // For final evidence that shows no failure: how much was read, and the errors that the job survived.
  std::shared_ptr<const Verdict> no_failure;
  bool was_stopped = false;  // a pod was deleted or ran past its deadline, or a process was told to stop
  // For a job that was stopped in a pause, which may or may not have been a hang.
  std::shared_ptr<const Verdict> last_pause;

  // The stall is an alarm, and no evidence that could still name its culprit is on its way.
  bool may_be_ended = false;
  // A failure's verdict may still change, by evidence that has come or is awaited.
  bool is_revising = false;
  // From when a report counts as having seen the failure. Empty unless one is being collected.
  std::optional<SteadyTime> wants_reports_after;
  // The caller should have this link tested, and pass the result in JobEvidence::link.
  std::optional<NodePair> link_to_test;

  // Null if nothing is wrong.
  const Verdict* verdict() const { return memory.standing ? memory.standing->verdict.get() : nullptr; }
  bool is_failing() const { return phase == Phase::collecting || phase == Phase::failed; }
};

}  // namespace whichrank::judge
