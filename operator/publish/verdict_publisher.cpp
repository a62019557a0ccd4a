#include "operator/publish/verdict_publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <ranges>

#include "lib/base/text.h"
#include "operator/publish/pod_writes.h"

namespace whichrank::op {
namespace {

constexpr std::size_t kLongestStem = 50;
// Events have names that repeat, so a later leader may post them again, but only while they are news.
constexpr Seconds kRepostEventsFor = 10min;
constexpr Seconds kLossInterval = 5s;

}  // namespace

std::string VerdictPublisher::name_from(const std::string& seed) const {
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, kLongestStem)) {
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  }
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(seed) >> 32);
}

// The same on every replica that knows the same pods. Each later Diagnosis is named from the one before.
std::string VerdictPublisher::first_name() const {
  const auto oldest = std::ranges::min_element(pods_, {}, [](const auto& entry) { return entry.second.pod->created; });
  return name_from(oldest->first);
}

const Published* VerdictPublisher::stored(const std::string& name) const {
  return context_.diagnoses.find(subject_.kube_namespace, name);
}

void VerdictPublisher::adopt() {
  const auto take = [&](const std::string& name, WallTime not_before) {
    const Published* found = stored(name);
    // One from before the pod is named by a label that was copied from an earlier pod.
    if (found == nullptr || found->withdrawn || found->at < not_before) return false;
    name_ = name;
    published_ = *found;
    ++revision_;
    return true;
  };
  for (const TrackedPod& tracked : std::views::values(pods_)) {
    if (tracked.is_left_behind()) continue;
    if (take(tracked.queued.diagnosis, {}) || take(tracked.pod->verdict_label, tracked.pod->created)) return;
  }
  for (std::string name = first_name(); stored(name) != nullptr; name = name_from(name)) {
    if (take(name, {})) return;
  }
}

void VerdictPublisher::write_diagnosis(bool is_news, Writes& writes) const {
  const std::string& kube_namespace = subject_.kube_namespace;
  const DiagnosisHeader header{.kube_namespace = kube_namespace, .name = name_, .job = job_};
  writes.push_back({.verb = own_verdict_ ? Write::Verb::apply : Write::Verb::merge_patch,
                    .priority = Write::Priority::diagnosis,
                    .key = "diagnosis/" + kube_namespace + "/" + name_,
                    .path = kube::object_path(kDiagnosisApi, kube_namespace, "diagnoses", name_),
                    .body = own_verdict_ ? diagnosis_object(header, *own_verdict_, *published_)
                                         : withdrawal_patch(header, *published_),
                    .notify = is_news});

  context_.diagnoses.queued(header, *published_);
}

double VerdictPublisher::gpus_of(bool running_pods_only) const {
  double gpus = 0;
  for (const TrackedPod& tracked : std::views::values(pods_)) {
    if (running_pods_only ? tracked.is_running() : !tracked.is_left_behind()) gpus += tracked.pod->gpus;
  }
  return gpus;
}

void VerdictPublisher::count_loss(const Now& now) {
  if (!has_diagnosis()) return loss_counted_at_.reset();
  const Seconds elapsed = now.steady - loss_counted_at_.value_or(now.steady);
  if (loss_counted_at_ && elapsed < kLossInterval) return;
  loss_counted_at_ = now.steady;
  if (const double gpus = gpus_of(true); gpus > 0)
    context_.counters.loss(subject_.kube_namespace, published_->summary, gpus * elapsed.count());
}

void VerdictPublisher::publish(const judge::Standing& standing, std::optional<WallTime> epoch, const Now& now,
                               Writes& writes) {
  const Verdict& verdict = *standing.verdict;
  jobs::VerdictSummary summary = jobs::summary_of(verdict);
  summary.tentative = verdict.kind == VerdictKind::pause;
  const jobs::VerdictSummary* shown = current() != nullptr ? &published_->summary : nullptr;
  const bool is_same =
      shown != nullptr && summary.dedup_key == shown->dedup_key && summary.tentative == shown->tentative;
  if (is_same && summary == *shown && standing.digests <= published_->digests) return;
  const bool is_first = !has_diagnosis() && !summary.tentative;
  const std::string repeated = is_first ? context_.diagnoses.find_repeat(subject_.kube_namespace, job_, summary) : "";
  const bool is_news = !is_same && repeated.empty();
  if (is_news && !summary.tentative) context_.counters.verdict(verdict);

  // A large job's pods are not all rewritten for better wording.
  const bool matters = !is_same || summary.owner != shown->owner || summary.certainty != shown->certainty;
  if (matters || pods_.size() <= kSmallJob) ++revision_;
  WallTime began = standing.began;
  if (is_first) {
    name_ = first_name();
    while (stored(name_) != nullptr) name_ = name_from(name_);
    context_.counters.verdict_delay(now.wall - began);
    context_.counters.loss(subject_.kube_namespace, summary, gpus_of(false) * (now.wall - began).count());
  }
  if (has_diagnosis()) began = published_->began;
  if (!repeated.empty()) {
    name_ = repeated;
    began = stored(name_)->began;
  }
  const auto is_present = [](const auto& entry) { return !entry.second.is_left_behind(); };
  published_ = Published{.summary = std::move(summary),
                         .job_key = subject_.job_key,
                         .pods = std::ranges::count_if(pods_, is_present),
                         .digests = standing.digests,
                         .epoch = epoch,
                         .at = has_diagnosis() ? published_->at : now.wall,
                         .expires = now.wall + context_.policy.diagnosis_lifetime,
                         .live = verdict.kind != VerdictKind::failure,
                         .began = began,
                         .gpus = gpus_of(false)};
  own_verdict_ = verdict;
  if (has_diagnosis()) write_diagnosis(is_news, writes);
}

void VerdictPublisher::withdraw(WallTime recovered, Writes& writes) {
  if (!has_diagnosis()) return;
  published_->withdrawn = true;
  published_->recovered = recovered;
  published_->job_key = subject_.job_key;  // the previous release wrote none
  announced_key_.clear();
  ++revision_;
  write_diagnosis(true, writes);
  plan_recovery_event(subject_.kube_namespace, job_, name_, published_->summary, writes);
  own_verdict_.reset();
}

void VerdictPublisher::withdraw_pause() {
  if (current() == nullptr || has_diagnosis()) return;
  published_->withdrawn = true;
  ++revision_;
}

// Marks that an earlier leader had no time to remove.
bool VerdictPublisher::has_stale_marks(const TrackedPod& tracked, bool moves) const {
  const jobs::Pod& pod = *tracked.pod;
  if (pod.diagnosis_hash == stable_hash("") || tracked.queued.annotation_hash != 0) return false;
  if (pod.verdict_label.empty()) return moves;
  const Published* diagnosis = stored(pod.verdict_label);
  return diagnosis != nullptr ? diagnosis->withdrawn : moves;
}

bool VerdictPublisher::has_container_died() const {
  const jobs::VerdictSummary& summary = published_->summary;
  return std::ranges::any_of(std::views::values(pods_), [&](const TrackedPod& tracked) {
    const PodState& state = tracked.state();
    const bool died = state.outcome == PodOutcome::failed || state.outcome == PodOutcome::oom_killed;
    // The output of ranks that a launcher started in other pods is its own.
    const bool is_at_fault = summary.culprit_pods.empty() || summary.blames(state.pod) || tracked.pod->job.launches;
    return died && is_at_fault && !tracked.pod->past_deadline && !tracked.is_left_behind();
  });
}

void VerdictPublisher::reconcile(bool moves, const Now& now, Writes& writes) {
  count_loss(now);
  if (const bool died = has_diagnosis() && has_container_died(); died != container_died_) {
    container_died_ = died;
    ++revision_;
  }
  for (TrackedPod& tracked : std::views::values(pods_)) {
    // A pod that the job left behind keeps its marks, which say why it ended.
    if (tracked.gone_since || tracked.is_left_behind()) continue;
    if (!published_) {
      if (has_stale_marks(tracked, moves)) plan_marks(tracked, {}, now, writes);
      continue;
    }
    if (tracked.queued.revision == revision_) continue;
    tracked.queued.revision = revision_;
    // Every checkpoint of a large job would otherwise cost two writes for each of its pods.
    const jobs::VerdictSummary& summary = published_->summary;
    const PodState& state = tracked.pod->state;
    const bool is_told =
        !summary.tentative || pods_.size() <= kSmallJob || summary.blames(state.pod) || state.index == 0;
    const bool is_shown = is_told && !published_->withdrawn;
    plan_marks(tracked,
               {.summary = is_shown ? &summary : nullptr, .diagnosis = name_, .container_died = container_died_}, now,
               writes);
  }

  if (!has_diagnosis() || announced_key_ == published_->summary.dedup_key) return;
  if (!own_verdict_ && now.wall - published_->at >= kRepostEventsFor) return;
  announced_key_ = published_->summary.dedup_key;
  plan_events(pods_, subject_.kube_namespace, job_, name_, published_->summary, writes);
}

bool VerdictPublisher::is_shown_by(const TrackedPod& tracked) const {
  const QueuedMarks& queued = tracked.queued;
  return queued.revision == revision_ && tracked.pod->diagnosis_hash == queued.annotation_hash &&
         tracked.pod->fault_condition == queued.condition;
}

}  // namespace whichrank::op
