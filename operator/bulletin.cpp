#include "operator/bulletin.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

#include "lib/model/text.h"
#include "operator/publication.h"

namespace whichrank::op {

// The same on every replica that knows the same pods.
std::string Bulletin::derived_name() const {
  const auto first = std::min_element(members_.begin(), members_.end(), [](const auto& a, const auto& b) {
    return a.second.pod.created < b.second.pod.created;
  });
  std::string stem;
  for (const unsigned char c : job_.name.substr(0, 50))
    stem += std::isalnum(c) != 0 ? static_cast<char>(std::tolower(c)) : '-';
  stem.erase(0, stem.find_first_not_of('-'));
  return fmt::format("{}-{:08x}", stem.empty() ? "job" : stem, stable_hash(first->first) >> 32);
}

void Bulletin::adopt(const Surroundings& around) {
  if (published_ || members_.empty()) return;
  const auto take = [&](const std::string& name, double not_before) {
    const Published* found = around.find_diagnosis(kube_namespace_, name);
    if (found == nullptr || found->at < not_before) return false;  // a label that was copied from an earlier pod
    name_ = name;
    published_ = *found;
    ++revision_;
    return true;
  };
  for (const auto& [uid, member] : members_) {
    if (!member.pod.verdict_label.empty() && take(member.pod.verdict_label, member.pod.created)) return;
  }
  take(derived_name(), 0);
}

void Bulletin::write_diagnosis(bool is_news, Writes& writes) const {
  const DiagnosisHeader header{kube_namespace_, name_, job_, static_cast<std::int64_t>(members_.size())};
  writes.push_back({.verb = own_verdict_ ? Write::Verb::apply : Write::Verb::merge_patch,
                    .priority = Write::Priority::diagnosis,
                    .key = "diagnosis/" + kube_namespace_ + "/" + name_,
                    .path = kube::object_path(kDiagnosisApi, kube_namespace_, "diagnoses", name_),
                    .body = own_verdict_ ? diagnosis_object(header, *own_verdict_, *published_)
                                         : withdrawal_patch(header, *published_),
                    .notify = is_news});
}

void Bulletin::publish(Judgement judgement, Kind kind, const Surroundings& around, const Now& now, Writes& writes) {
  jobs::Notice notice = jobs::notice_of(to_json(judgement.verdict));
  notice.tentative = kind == Kind::pause;
  const bool is_same = current() != nullptr && notice.gist == published_->notice.gist &&
                       notice.tentative == published_->notice.tentative;
  if (is_same && notice == published_->notice && judgement.digests <= published_->digests) return;
  if (!is_same && !notice.tentative) around.tallies.verdict(judgement.verdict);
  // A large job's pods are not all rewritten for better wording.
  const bool matters =
      !is_same || notice.owner != published_->notice.owner || notice.certainty != published_->notice.certainty;
  if (matters || members_.size() <= kSmallJob) ++revision_;

  if (name_.empty()) name_ = derived_name();
  const double at = has_diagnosis() ? published_->at : now.wall;
  published_ = Published{.notice = std::move(notice),
                         .digests = judgement.digests,
                         .at = at,
                         .expires = now.wall + around.policy.diagnosis_seconds,
                         .live = kind != Kind::failure};
  own_verdict_ = std::move(judgement.verdict);
  if (has_diagnosis()) write_diagnosis(!is_same, writes);
}

void Bulletin::withdraw(Writes& writes) {
  const bool has_object = has_diagnosis();
  published_->withdrawn = true;
  announced_gist_.clear();
  ++revision_;
  if (has_object) write_diagnosis(true, writes);
}

void Bulletin::plan(bool moves, const Now& now, Writes& writes) {
  for (auto& [uid, member] : members_) {
    if (member.gone_since) continue;
    const jobs::Pod& pod = member.pod;
    const bool shows_pause = pod.verdict_label.empty() && pod.diagnosis_hash != stable_hash("");
    if (!published_ && moves && shows_pause && member.notice_hash == 0)
      plan_notice(member, name_, {}, false, now, writes);
    if (!published_ || std::exchange(member.noticed_revision, revision_) == revision_) continue;
    // Every checkpoint of a large job would otherwise cost two writes for each of its pods.
    const bool shown = !published_->notice.tentative || members_.size() <= kSmallJob ||
                       published_->notice.blames(pod.state.pod) || pod.state.index == 0;
    plan_notice(member, name_, *published_, shown, now, writes);
  }
  // Events have names that repeat, so a later leader may safely post them again, while they are still fresh.
  if (has_diagnosis() && (own_verdict_ || now.wall - published_->at < 600) &&
      std::exchange(announced_gist_, published_->notice.gist) != announced_gist_) {
    plan_events(members_, kube_namespace_, job_, name_, published_->notice, writes);
  }
}

bool Bulletin::is_shown_by(const Member& member) const {
  return member.noticed_revision == revision_ && member.pod.diagnosis_hash == member.notice_hash;
}

void Bulletin::forget() {
  published_.reset();
  own_verdict_.reset();
  announced_gist_.clear();
}

}  // namespace whichrank::op
