#include "cli/job/own_verdict.h"

#include <fmt/core.h>

#include <algorithm>

#include "cli/job/snapshot.h"
#include "lib/base/text.h"
#include "lib/evidence/digester.h"
#include "lib/jobs/attempts.h"
#include "lib/jobs/blocked.h"
#include "lib/model/rank_variables.h"

namespace whichrank::cli {
namespace {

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

bool are_one_gang(const std::vector<jobs::Pod>& pods, const std::vector<Reading>& readings) {
  for (std::size_t i = 0; i < pods.size(); ++i) {
    if (pods[i].job.key != pods.front().job.key) return false;
    if (readings[i].digest && jobs::shows_ranks_in_other_pods(*readings[i].digest, pods[i].gpus)) return true;
  }
  return false;
}

// Of independent pods: the latest failure, with a count of the others.
Snapshot choose_among(std::vector<Snapshot> all) {
  if (all.size() == 1) return std::move(all.front());
  const auto failed = std::ranges::count_if(all, [](const Snapshot& one) { return one.verdict.failed(); });
  if (failed == 0) {
    Snapshot healthy{.verdict = {.summary = fmt::format("No failure found in {} independent pods.", all.size())}};
    for (const Snapshot& one : all) {
      if (healthy.verdict.notes.empty()) healthy.verdict.notes = one.verdict.notes;
      if (healthy.missing.empty()) healthy.missing = one.missing;
    }
    return healthy;
  }
  Snapshot latest = *std::ranges::max_element(
      all, {}, [](const Snapshot& one) { return std::pair(one.verdict.failed(), one.verdict.failed_at); });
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
  std::map<std::string, std::vector<SeenPod>> units;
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
    units[key].push_back({pod, epoch_of(pod), std::move(readings[i].digest)});
  }
  own.is_of_asked_pod = asked_unit && !asked_unit->empty();
  if (asked_unit) std::erase_if(units, [&](const auto& unit) { return unit.first != *asked_unit; });
  if (units.empty()) units[""] = {};

  std::vector<Snapshot> all;
  all.reserve(units.size());
  for (auto& [key, unit] : units)
    all.push_back(judge_snapshot(catalogue, std::move(unit), record.refusal, record.taken_at));
  Snapshot chosen = choose_among(std::move(all));
  own.verdict = std::move(chosen.verdict);
  own.was_stopped = chosen.was_stopped;
  own.missing = std::move(chosen.missing);
  return own;
}

}  // namespace whichrank::cli
