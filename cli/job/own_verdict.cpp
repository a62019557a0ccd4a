#include "cli/job/own_verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/diagnosis/judge.h"
#include "lib/evidence/digester.h"
#include "lib/jobs/attempts.h"
#include "lib/jobs/blocked.h"
#include "lib/jobs/pending.h"
#include "lib/judge/assessment.h"
#include "lib/model/rank_variables.h"

namespace whichrank::cli {
namespace {

using judge::Phase;

struct Reading {
  std::optional<Digest> digest;  // none if nothing was read, since that is not silence
  std::string problem;
};

Reading read_pod(const diagnosis::Catalogue& catalogue, const Json& pod, const LogSource& logs, bool quote,
                 std::optional<WallTime> epoch) {
  diagnosis::Digester digester(catalogue, printable(json_string(pod, {"metadata", "name"})), {.quote = quote});
  std::map<std::string, std::string> hints;
  for (const char* name : rank_variables()) hints[name] = jobs::literal_setting(pod, name);
  if (const auto index = jobs::job_ref_of(pod).index) hints["JOB_COMPLETION_INDEX"] = std::to_string(*index);
  digester.set_environment(hints);
  if (epoch) digester.forget_before(*epoch);

  Reading reading;
  bool read_any = false;

  for (const LogName& log : logs_of(pod)) {
    const std::size_t stream = digester.open(log.path());
    const Result<> read = logs(log, [&](std::string_view bytes) { digester.feed(stream, bytes); });
    digester.close(stream);
    if (log.previous) digester.on_container_restart();
    read_any = read_any || read;
    if (!read) reading.problem = printable(log.path() + ": " + read.error().message);
  }
  if (read_any || digester.lines() > 0) {
    reading.digest = digester.digest();
    reading.digest->excerpt |= !reading.problem.empty();
  }
  return reading;
}

// Pods that share a verdict.
struct Unit {
  std::vector<const jobs::Pod*> pods;
  std::vector<PodState> states;
  std::vector<Digest> digests;
};

struct Judged {
  Verdict verdict;
  bool was_killed = false;
};

Verdict went_on(const Verdict& failure, const char* how) {
  Verdict verdict{.summary = how, .last_step = failure.last_step};
  if (failure.failed()) verdict.notes.push_back(fmt::format("Before that, {}: {}", failure.reason, failure.summary));
  return verdict;
}

Judged judge_unit(const diagnosis::Catalogue& catalogue, Unit& unit, WallTime taken_at) {
  std::vector<judge::PodView> views;
  std::optional<WallTime> progress_at;
  std::map<std::string_view, const Digest*> digest_of;
  for (const Digest& digest : unit.digests) {
    digest_of[digest.pod] = &digest;
    progress_at = std::max(progress_at, digest.last_progress_at);
  }
  for (std::size_t i = 0; i < unit.pods.size(); ++i) {
    judge::PodView& view = views.emplace_back(judge::PodView{.pod = unit.pods[i], .state = &unit.states[i]});
    if (const Digest* digest = digest_of[view.state->pod]) view.logged = judge::logged_failure(catalogue, *digest);
  }
  const Now now{.wall = taken_at};
  judge::Assessment assessment = judge::assess(views, progress_at, false, now);
  if (progress_at) assessment.facts.moved_at = now.to_steady(*progress_at);
  const SteadyTime failed_at = now.to_steady(assessment.last_failure.value_or(taken_at));
  const Phase phase = judge::phase_of_snapshot(assessment.facts, failed_at, now.steady);

  judge::mark_survived_errors(catalogue, unit.digests, unit.states);
  Verdict verdict = diagnosis::judge(catalogue, unit.digests, unit.states);
  if (phase == Phase::recovered) verdict = went_on(verdict, "The job has recovered.");
  if (phase == Phase::ended && assessment.facts.stopped) verdict = went_on({}, "The job was stopped, with no failure.");
  const bool is_moving = progress_at > taken_at - jobs::kPendingGrace;
  if (phase == Phase::running && !is_moving) verdict = jobs::pending_verdict(unit.pods, {}, taken_at).value_or(verdict);
  return {.verdict = std::move(verdict), .was_killed = assessment.was_killed};
}

bool are_one_gang(const std::vector<jobs::Pod>& pods, const std::vector<Reading>& readings) {
  for (std::size_t i = 0; i < pods.size(); ++i) {
    if (pods[i].job.key != pods.front().job.key) return false;
    if (readings[i].digest && jobs::shows_ranks_in_other_pods(*readings[i].digest, pods[i].gpus)) return true;
  }
  return false;
}

// Of independent pods: the latest failure, with a count of the others.
Judged choose_among(std::vector<Judged> all) {
  if (all.size() == 1) return std::move(all.front());
  const auto failed = std::ranges::count_if(all, [](const Judged& judged) { return judged.verdict.failed(); });
  if (failed == 0) {
    Judged healthy{.verdict = {.summary = fmt::format("No failure found in {} independent pods.", all.size())}};
    for (const Judged& judged : all) {
      if (healthy.verdict.notes.empty()) healthy.verdict.notes = judged.verdict.notes;
    }
    return healthy;
  }
  Judged latest = *std::ranges::max_element(
      all, {}, [](const Judged& judged) { return std::pair(judged.verdict.failed(), judged.verdict.failed_at); });
  latest.verdict.notes.push_back(fmt::format(
      "The pods are independent, and {} of {} failed. This is the latest; diagnose a pod for its own verdict.", failed,
      all.size()));
  return latest;
}

}  // namespace

OwnVerdict judge_pods(const diagnosis::Catalogue& catalogue, const JobRecord& record, const LogSource& logs,
                      const JudgeOptions& options) {
  std::vector<jobs::Pod> pods(record.pods.size());
  std::ranges::transform(record.pods, pods.begin(), jobs::pod_of);
  // The Diagnosis of one independent pod says nothing of when the others recovered.
  const std::string recovered_key = options.logs_only ? "" : json_string(record.diagnosis, {"status", "job_key"});
  const auto epoch_of = [&](const jobs::Pod& pod) -> std::optional<WallTime> {
    const bool applies =
        recovered_key == jobs::job_key(pod, "") || recovered_key == jobs::job_key(pod, jobs::unit_of(pod, false));
    if (!applies) return std::nullopt;
    return epoch_in(record.diagnosis);
  };

  std::vector<const jobs::Pod*> blocked;
  for (const jobs::Pod& pod : pods) {
    const bool is_asked =
        record.asked_pod.empty() || record.asked_pod == pod.state.pod || jobs::unit_of(pod, false).empty();
    if (pod.state.outcome == PodOutcome::blocked && is_asked && !jobs::is_left_behind(pod, epoch_of(pod)))
      blocked.push_back(&pod);
  }
  if (!blocked.empty()) return {.verdict = jobs::blocked_verdict(blocked, nullptr)};

  std::vector<Reading> readings(pods.size());
  for_each_pod(pods.size(), options.pods_at_once, [&](std::size_t i) {
    readings[i] = read_pod(catalogue, record.pods[i], logs, options.quote, epoch_of(pods[i]));
  });

  OwnVerdict own;
  const bool spans_pods = are_one_gang(pods, readings);
  std::map<std::string, Unit> units;
  std::optional<std::string> asked_unit;
  for (std::size_t i = 0; i < pods.size(); ++i) {
    const jobs::Pod& pod = pods[i];
    const std::string key = jobs::unit_of(pod, spans_pods);
    const bool is_asked = pod.state.pod == record.asked_pod;
    if (is_asked) asked_unit = key;
    own.saw_output |= readings[i].digest.has_value();
    // A pod that the job left behind still has its own failure, for whoever asks.
    if (jobs::is_left_behind(pod, epoch_of(pod)) && !is_asked) continue;
    if (!readings[i].problem.empty()) own.problems.push_back(std::move(readings[i].problem));
    Unit& unit = units[key];
    unit.pods.push_back(&pod);
    unit.states.push_back(jobs::state_in_epoch(pod, epoch_of(pod)));
    if (readings[i].digest) unit.digests.push_back(*std::move(readings[i].digest));
  }
  own.is_of_asked_pod = asked_unit && !asked_unit->empty();
  if (asked_unit) std::erase_if(units, [&](const auto& unit) { return unit.first != *asked_unit; });
  if (units.empty()) units[""] = {};

  std::vector<Judged> all;
  all.reserve(units.size());
  for (auto& [key, unit] : units) all.push_back(judge_unit(catalogue, unit, record.taken_at));
  Judged chosen = choose_among(std::move(all));
  own.verdict = std::move(chosen.verdict);
  own.was_killed = chosen.was_killed;
  return own;
}

}  // namespace whichrank::cli
