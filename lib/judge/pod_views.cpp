#include "lib/judge/pod_views.h"

#include <algorithm>

#include "lib/judge/epoch.h"

namespace whichrank::judge {
namespace {

// A watcher is silent once its report is this much later than its heartbeat, or half a heartbeat if that is longer.
constexpr Seconds kLeastReportDelay = 3s;

bool is_overdue(const PodView& view, Seconds heartbeat, SteadyTime now) {
  const PodEvidence& evidence = view.evidence;
  return evidence.is_live() && !view.is_told_to_stop() && evidence.heard_at &&
         now - *evidence.heard_at > heartbeat + std::max(kLeastReportDelay, heartbeat / 2);
}

}  // namespace

void PodViews::see_pod(Entry& entry, const PodEvidence& given, std::optional<WallTime> epoch) const {
  PodView& view = entry.view;
  const bool is_new = view.state == nullptr;
  const PodState& state = state_in(given, epoch);
  const bool was_node_lost = !is_new && view.is_node_lost();
  const bool was_running = !is_new && view.is_running();
  view.was_just_deleted = !is_new && given.pod->deleting && !view.pod().deleting;
  view.was_just_restarted = !is_new && given.pod->restarts > view.pod().restarts;
  view.has_new_outcome = is_new || state.outcome != view.state->outcome;

  view.evidence.pod = given.pod;
  view.evidence.failures = given.failures;
  view.evidence.gone_since = given.gone_since;
  view.evidence.preflight = given.preflight;
  view.evidence.node = given.node;
  view.state = &state;  // in objects that the view now shares
  view.has_new_outcome |= view.is_node_lost() != was_node_lost;
  view.has_new_activity = view.is_running() != was_running;
}

void PodViews::see_report(Entry& entry, const PodEvidence& given) const {
  PodView& view = entry.view;
  PodEvidence& own = view.evidence;
  view.earlier_progress = own.heard_at && own.report ? std::optional(own.report->progress) : std::nullopt;
  view.has_new_progress = given.report && given.heard_at;
  view.has_new_activity |= given.activity != own.activity;
  own.activity = given.activity;
  if (const Activity* activity = own.activity ? &own.activity->activity() : nullptr) {
    if (activity->has_stepped && activity->still_for) view.called_at = activity->at - *activity->still_for;
  }
  own.heard_at = given.heard_at;

  const std::shared_ptr<const Digest> whole = given.report ? given.report->digest : nullptr;
  const std::shared_ptr<const Digest> scoped = own.report ? own.report->digest : nullptr;
  view.has_new_digest = whole != entry.whole_digest || (whole && given.report->epoch != own.report->epoch);
  entry.whole_digest = whole;
  own.report = given.report;
  if (own.report) own.report->digest = scoped;
}

void PodViews::scope_digest(Entry& entry, std::optional<WallTime> epoch, std::int64_t epoch_id) const {
  PodView& view = entry.view;
  entry.epoch = epoch;
  view.logged.reset();
  if (!view.evidence.report) return;
  PodReport& report = *view.evidence.report;
  report.digest = entry.whole_digest;
  // A watcher that has heard of the epoch has cut its digest itself.
  if (epoch && (report.epoch != epoch_id || epoch_id == 0)) {
    Digest cut = *entry.whole_digest;
    forget_before(cut, *epoch);
    report.digest = std::make_shared<const Digest>(std::move(cut));
  }
  view.logged = logged_failure(catalogue_, *report.digest);
}

PodSpan PodViews::update(const JobEvidence& evidence, const JobMemory& memory, SteadyTime now) {
  ++updates_;
  present_.clear();
  const bool has_verdict = memory.standing && memory.standing->verdict->kind != VerdictKind::pause;
  for (const PodEvidence& given : evidence.pods) {
    Entry& entry = entries_[given.pod->uid];
    entry.update = updates_;
    PodView& view = entry.view;
    const std::optional<WallTime> epoch = memory.epoch_of(given.pod->uid);
    see_pod(entry, given, epoch);

    // A process that is told to stop may flush old steps, and complain of its peers. Neither changes a verdict.
    view.has_new_digest = false;
    if (!view.is_told_to_stop() || !has_verdict) see_report(entry, given);
    if (view.is_told_to_stop()) view.has_new_progress = false;
    if (view.has_new_digest || epoch != entry.epoch) {
      view.has_new_digest = true;
      scope_digest(entry, epoch, memory.epoch_id());
    }

    const bool is_silent = is_overdue(view, evidence.heartbeat, now);
    view.has_new_activity |= is_silent != view.is_silent;
    view.is_silent = is_silent;
    if (!is_left_behind(given, epoch)) present_.push_back(&view);
  }
  if (entries_.size() > evidence.pods.size()) {
    std::erase_if(entries_, [&](const auto& entry) { return entry.second.update != updates_; });
  }
  const auto uid_of = [](const PodView* view) -> const std::string& { return view->pod().uid; };
  if (!std::ranges::is_sorted(present_, {}, uid_of)) std::ranges::sort(present_, {}, uid_of);
  return present_;
}

std::optional<WallTime> last_logged_progress(PodSpan pods) {
  std::optional<WallTime> last;
  for (const PodView* view : pods) {
    if (const Digest* digest = view->digest()) last = std::max(last, digest->last_progress_at);
  }
  return last;
}

std::optional<WallTime> last_known_progress(PodSpan pods) {
  // Ranks whose peer has failed may go on calling in other groups, so only a call that every pod has passed counts.
  std::optional<WallTime> all_called_at;
  for (const PodView* view : pods) {
    if (view->called_at) all_called_at = std::min(*view->called_at, all_called_at.value_or(*view->called_at));
  }
  return std::max(all_called_at, last_logged_progress(pods));
}

bool have_all_called_after(PodSpan pods, WallTime time) {
  bool is_any_counted = false;
  for (const PodView* view : pods) {
    if (!view->evidence.activity || view->evidence.activity->activity().ranks.empty()) continue;
    const Activity& activity = view->evidence.activity->activity();
    if (!activity.still_for || activity.at - *activity.still_for <= time) return false;
    is_any_counted = true;
  }
  return is_any_counted;
}

}  // namespace whichrank::judge
