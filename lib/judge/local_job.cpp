#include "lib/judge/local_job.h"

#include <algorithm>
#include <array>

#include "lib/diagnosis/judge.h"
#include "lib/judge/failures.h"
#include "lib/judge/precedence.h"

namespace whichrank::judge {
namespace {

constexpr int kFirstExitCodeOfSignal = 128;

bool is_local_job(const JobEvidence& evidence) {
  return !evidence.pods.empty() && evidence.pods[0].pod->state.is_local;
}

// Ranks that are told to end print tracebacks, lose their peers and crash.
bool can_come_of_shutdown(const Verdict& verdict) {
  constexpr std::array<std::string_view, 5> kReasons = {reasons::kProcessKilled, reasons::kProcessCrashed,
                                                        reasons::kUnrecognized, reasons::kRendezvousFailed,
                                                        "ApplicationError"};
  return is_of_victims(verdict) || std::ranges::count(kReasons, verdict.reason) > 0;
}

// A launcher may be slow to notice that a rank has died of an exception, or may never notice.
bool had_died_before(const Digest& digest, WallTime told_to_stop_at) {
  return std::ranges::any_of(digest.observations, [&](const Observation& error) {
    const std::optional<WallTime> at = error.last_time();
    return error.uncaught && error.weight > 0 && at && at < told_to_stop_at && at >= digest.last_progress_at;
  });
}

std::optional<PodEvidence> as_failed(const diagnosis::Catalogue& catalogue, PodEvidence stopped, WallTime now) {
  const jobs::Pod& pod = *stopped.pod;
  if (pod.state.exit_code == 0) return std::nullopt;
  const Digest& digest = *stopped.report->digest;
  // A dead worker or a failed collective is a failure already, and the stop's exit code would only blur its verdict.
  if (logged_failure(catalogue, digest) || !had_died_before(digest, *pod.state.ended_at)) {
    if (pod.state.exit_code >= kFirstExitCodeOfSignal) return std::nullopt;
    const Verdict verdict = diagnosis::judge(catalogue, {&digest, 1});
    if (!verdict.failed() || can_come_of_shutdown(verdict)) return std::nullopt;
  }
  jobs::Pod failed = local_pod({.name = pod.uid,
                                .node = pod.state.node,
                                .started_at = pod.created,
                                .may_idle = pod.job.workload.may_idle,
                                .exit_code = pod.state.exit_code,
                                .ended_at = now});
  stopped.pod.reset();
  stopped.see(std::move(failed));
  return stopped;
}

void replace_each(std::string& text, const std::string& from, const std::string& to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size())
    text.replace(at, from.size(), to);
}

void name_node(std::string& text, const PodState& state) {
  const auto& [pod, node] = std::tie(state.pod, state.node);
  if (text.find(pod) == std::string::npos) return;
  for (const auto& [pod_word, node_word] : {std::pair("pod ", "node "), std::pair("Pod ", "Node ")}) {
    replace_each(text, pod_word + pod + ", node " + node, node_word + node);
    replace_each(text, pod_word + pod + " (node " + node + ")", node_word + node);
    replace_each(text, pod_word + pod, node_word + node);
  }
  replace_each(text, pod, node);
}

Verdict with_node_names(Verdict verdict, const JobEvidence& evidence) {
  std::vector<std::string*> texts{&verdict.summary, &verdict.next};
  for (std::string& note : verdict.notes) texts.push_back(&note);
  for (Cause& cause : verdict.causes) texts.insert(texts.end(), {&cause.why, &cause.next});
  for (std::vector<Evidence>* items : {&verdict.evidence, &verdict.timeline}) {
    for (Evidence& item : *items) {
      // The cluster's word has the source pod/NAME, and no line.
      if (item.line == 0 && item.source.starts_with("pod/")) item.source = "exit status";
      texts.push_back(&item.pod);
      if (item.line == 0 || items == &verdict.timeline) texts.push_back(&item.text);
    }
  }
  std::vector<const PodState*> states;
  for (const PodEvidence& pod : evidence.pods) {
    if (!pod.pod->state.pod.empty()) states.push_back(&pod.pod->state);
  }
  // One name may begin with another.
  std::ranges::sort(states, std::greater(), [](const PodState* state) { return state->pod.size(); });
  for (const PodState* state : states) {
    for (std::string* text : texts) name_node(*text, *state);
  }
  for (std::string& note : verdict.notes) replace_each(note, " pods was not seen", " nodes was not seen");
  if (verdict.reason == reasons::kProcessKilled) replace_each(verdict.summary, " deleted", " told to stop");
  for (Culprit& culprit : verdict.culprits) culprit.pod.clear();
  std::erase(verdict.culprits, Culprit());
  return verdict;
}

}  // namespace

const JobEvidence& LocalJob::with_outlived_stops(const JobEvidence& evidence, const Now& now) {
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a large job's evidence is not copied
  if (!is_local_job(evidence)) return evidence;
  adjusted_ = evidence;
  for (PodEvidence& pod : adjusted_.pods) {
    if (!pod.pod->deleting || !pod.pod->state.exit_code || !pod.report) continue;
    const auto [known, is_new] = stopped_.try_emplace(pod.pod->uid);
    if (is_new) known->second = as_failed(catalogue_, pod, now.wall);
    if (!known->second) continue;
    pod.pod = known->second->pod;
    pod.failures = known->second->failures;
  }
  return adjusted_;
}

void LocalJob::name_nodes(const JobStatus& status, const JobEvidence& evidence) {
  if (!is_local_job(evidence)) return named_status_.reset();
  named_status_ = status;
  if (status.slowdown) named_status_->slowdown = with_node_names(*status.slowdown, evidence);
  if (status.no_failure)
    named_status_->no_failure = std::make_shared<const Verdict>(with_node_names(*status.no_failure, evidence));
  if (status.last_pause)
    named_status_->last_pause = std::make_shared<const Verdict>(with_node_names(*status.last_pause, evidence));
  if (!status.memory.standing) return;
  if (std::exchange(unnamed_verdict_, status.memory.standing->verdict) != status.memory.standing->verdict)
    named_verdict_ = std::make_shared<const Verdict>(with_node_names(*unnamed_verdict_, evidence));
  named_status_->memory.standing->verdict = named_verdict_;
}

}  // namespace whichrank::judge
