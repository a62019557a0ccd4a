#include "operator/publish/verdict_publisher.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/base/text.h"
#include "operator/publish/pod_writes.h"

namespace whichrank::op {

// The same on every replica that knows the same pods.
std::string VerdictPublisher::derived_name() const {
  const auto first = std::min_element(pods_.begin(), pods_.end(), [](const auto& a, const auto& b) {
    return a.second.pod.created < b.second.pod.created;
  });
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, 50))
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(first->first) >> 32);
}

void VerdictPublisher::adopt(const AttemptContext& context) {
  if (published_ || pods_.empty()) return;
  const auto take = [&](const std::string& name, WallTime not_before) {
    const Published* found = context.find_diagnosis(kube_namespace_, name);
    if (found == nullptr || found->at < not_before) return false;  // a label that was copied from an earlier pod
    name_ = name;
    published_ = *found;
    ++revision_;
    return true;
  };
  for (const auto& [uid, tracked] : pods_) {
    if (!tracked.pod.verdict_label.empty() && take(tracked.pod.verdict_label, tracked.pod.created)) return;
  }
  take(derived_name(), {});
}

void VerdictPublisher::write_diagnosis(bool is_news, Writes& writes) const {
  const DiagnosisHeader header{kube_namespace_, name_, job_, static_cast<std::int64_t>(pods_.size())};
  writes.push_back({.verb = own_verdict_ ? Write::Verb::apply : Write::Verb::merge_patch,
                    .priority = Write::Priority::diagnosis,
                    .key = "diagnosis/" + kube_namespace_ + "/" + name_,
                    .path = kube::object_path(kDiagnosisApi, kube_namespace_, "diagnoses", name_),
                    .body = own_verdict_ ? diagnosis_object(header, *own_verdict_, *published_)
                                         : withdrawal_patch(header, *published_),
                    .notify = is_news});
}

void VerdictPublisher::publish(Judgement judgement, Kind kind, const AttemptContext& context, const Now& now,
                               Writes& writes) {
  jobs::VerdictSummary summary = jobs::summary_of(judgement.verdict);
  summary.tentative = kind == Kind::pause;
  const bool is_same = current() != nullptr && summary.dedup_key == published_->summary.dedup_key &&
                       summary.tentative == published_->summary.tentative;
  if (is_same && summary == published_->summary && judgement.digests <= published_->digests) return;
  if (!is_same && !summary.tentative) context.counters.verdict(judgement.verdict);
  // A large job's pods are not all rewritten for better wording.
  const bool matters =
      !is_same || summary.owner != published_->summary.owner || summary.certainty != published_->summary.certainty;
  if (matters || pods_.size() <= kSmallJob) ++revision_;

  if (name_.empty()) name_ = derived_name();
  const WallTime at = has_diagnosis() ? published_->at : now.wall;
  published_ = Published{.summary = std::move(summary),
                         .digests = judgement.digests,
                         .at = at,
                         .expires = now.wall + context.policy.diagnosis_lifetime,
                         .live = kind != Kind::failure};
  own_verdict_ = std::move(judgement.verdict);
  if (has_diagnosis()) write_diagnosis(!is_same, writes);
}

void VerdictPublisher::withdraw(Writes& writes) {
  const bool has_object = has_diagnosis();
  published_->withdrawn = true;
  announced_key_.clear();
  ++revision_;
  if (has_object) write_diagnosis(true, writes);
}

void VerdictPublisher::reconcile(bool moves, const Now& now, Writes& writes) {
  for (auto& [uid, tracked] : pods_) {
    if (tracked.gone_since) continue;
    const jobs::Pod& pod = tracked.pod;
    const bool shows_pause = pod.verdict_label.empty() && pod.diagnosis_hash != stable_hash("");
    if (!published_ && moves && shows_pause && tracked.notice_hash == 0)
      plan_notice(tracked, name_, {}, false, now, writes);
    if (!published_ || std::exchange(tracked.noticed_revision, revision_) == revision_) continue;
    // Every checkpoint of a large job would otherwise cost two writes for each of its pods.
    const bool shown = !published_->summary.tentative || pods_.size() <= kSmallJob ||
                       published_->summary.blames(pod.state.pod) || pod.state.index == 0;
    plan_notice(tracked, name_, *published_, shown, now, writes);
  }
  // Events have names that repeat, so a later leader may safely post them again, while they are still fresh.
  if (has_diagnosis() && (own_verdict_ || now.wall - published_->at < 10min) &&
      std::exchange(announced_key_, published_->summary.dedup_key) != announced_key_) {
    plan_events(pods_, kube_namespace_, job_, name_, published_->summary, writes);
  }
}

bool VerdictPublisher::is_shown_by(const TrackedPod& tracked) const {
  return tracked.noticed_revision == revision_ && tracked.pod.diagnosis_hash == tracked.notice_hash;
}

void VerdictPublisher::forget() {
  published_.reset();
  own_verdict_.reset();
  announced_key_.clear();
}

}  // namespace whichrank::op
