#include "lib/judge/idle_gpus.h"

#include <fmt/core.h>

#include <algorithm>

#include "lib/base/text.h"
#include "lib/judge/nan_loss.h"

namespace whichrank::judge {
namespace {

using Use = GpuUse::State;

// Times the alarm, unless a program has ended and left only shells: the pod may be waiting for its job to start.
constexpr double kPatienceInDoubt = 6;
constexpr Seconds kFreshUse = 1min;  // when it is reported; processes are read at least every 15 s
// A program died of an error only if it printed that this shortly before its end, or printed nothing afterwards.
constexpr Seconds kLongestDeath = 2min;

SteadyTime read_at(const PodView& view) {
  return view.evidence.activity->at() - view.evidence.activity->activity().gpu_use->age;
}

const GpuUse& use_of(const PodView& view) { return *view.evidence.activity->activity().gpu_use; }

// A server or a notebook.
bool awaits_requests(const PodView& view) {
  return view.pod().job.workload.may_idle ||
         std::ranges::any_of(view.evidence.activity->activity().ranks, [](const RankActivity& rank) {
           return !rank.has_exited && rank.stack && rank.stack->state == Stack::State::idle;
         });
}

// A process that listens for a dump's request is a rank, which may hang.
bool may_have_listening_rank(const PodView& view, const IdleGpus::Job& job) {
  const ProgressReport& progress = view.evidence.report->progress;
  return progress.can_sample && (progress.sampling || job.will_be_sampled);
}

Use fresh_reading(const PodView& view) {
  const PodEvidence& evidence = view.evidence;
  const bool is_reported = evidence.is_live() && !view.is_silent && !view.is_told_to_stop() && evidence.activity &&
                           evidence.activity->activity().gpu_use;
  return is_reported && use_of(view).age <= kFreshUse ? use_of(view).state : Use::unknown;
}

Use fresh_use(const PodView& view) {
  const Use use = fresh_reading(view);
  return use == Use::idle && awaits_requests(view) ? Use::unknown : use;
}

WallTime idle_since(const PodView& view, const Now& now) { return now.to_wall(read_at(view) - use_of(view).idle_for); }

// The likeliest cause among the errors that the pod did not go on from. Null if there is none.
const Observation* fatal_error(const PodView& view, WallTime ended_at) {
  const Digest& digest = *view.digest();
  const Observation* fatal = nullptr;
  for (const Observation& error : digest.observations) {
    const std::optional<WallTime> at = error.last_time();
    if (error.weight == 0 || error.handled || !at || digest.last_progress_at > *at + kFlushMargin) continue;
    if (*at < ended_at - kLongestDeath && !(error.is_last_output && use_of(view).is_parked)) continue;
    if (fatal == nullptr || error.weight >= fatal->weight) fatal = &error;
  }
  return fatal;
}

bool has_trained(const PodView& view) {
  return use_of(view).was_used || view.digest()->last_step ||
         std::ranges::any_of(view.evidence.activity->activity().ranks, &RankActivity::has_exited);
}

// Whether all of these pods have been seen idle for long enough since `from`.
bool have_stayed_idle(PodSpan idle, std::optional<SteadyTime> from, Seconds alarm, const Now& now) {
  const bool has_ended = std::ranges::all_of(idle, [](const PodView* view) { return use_of(*view).is_parked; }) &&
                         std::ranges::any_of(idle, [&](const PodView* view) {
                           return has_trained(*view) || fatal_error(*view, idle_since(*view, now)) != nullptr;
                         });
  return std::ranges::all_of(idle, [&](const PodView* view) {
    const SteadyTime seen_from = read_at(*view) - use_of(*view).seen_for;
    const SteadyTime counts_from =
        *std::max({std::optional(seen_from), from, view->evidence.report->progress.printed_at});
    return read_at(*view) - counts_from > (has_ended ? alarm : kPatienceInDoubt * alarm);
  });
}

Waste waste_of(std::vector<const PodView*> idle, bool is_whole, const Now& now) {
  sort_by_name(idle);
  Waste waste{.reason = reasons::kGpusIdle, .pods = std::move(idle), .is_whole = is_whole};
  for (const PodView* view : waste.pods) {
    waste.not_before =
        *std::max({std::optional(waste.not_before), view->pod().up_since, view->digest()->last_progress_at});
    waste.began = std::max({waste.began, waste.not_before, idle_since(*view, now)});
  }
  return waste;
}

// Empty unless a pod's last loss was NaN. Adds that to the verdict's evidence.
std::string how_the_loss_ended(const Waste& waste, Verdict& verdict) {
  const auto printer = std::ranges::find_if(waste.pods, [](const PodView* view) { return nan_run_of(*view); });
  if (printer == waste.pods.end()) return "";
  quote_nan_run(**printer, verdict);
  const NanRun& run = *nan_run_of(**printer);
  return fmt::format(" The loss{} had been NaN or infinite since {}.",
                     waste.pods.size() == 1 ? "" : " of pod " + (*printer)->state->pod,
                     run.first_step ? fmt::format("step {}", *run.first_step) : format_time(run.first_at));
}

// Adds the error, if there is one, to the verdict's evidence.
std::string how_it_ended(const Waste& waste, Verdict& verdict) {
  const PodView* died = nullptr;
  const Observation* error = nullptr;
  for (const PodView* view : waste.pods) {
    const Observation* own = fatal_error(*view, waste.began);
    if (own == nullptr || (error != nullptr && own->weight <= error->weight)) continue;
    died = view;
    error = own;
  }
  if (error != nullptr) {
    std::string text = error->text.empty() ? error->reason : error->text;
    verdict.evidence.push_back(
        {error->source, error->line, text, error->count, died->state->pod, error->rank, error->last_time()});
    if (text.ends_with('.')) text.pop_back();
    return fmt::format("{} died of this error: {}.",
                       waste.pods.size() == 1 ? "Its program" : "The program in pod " + died->state->pod, text);
  }
  if (std::ranges::none_of(waste.pods, [](const PodView* view) { return has_trained(*view); }))
    return "No process was ever seen to use a GPU there.";
  if (!std::ranges::all_of(waste.pods, [](const PodView* view) { return view->evidence.report->sees_output; }))
    return "The work has ended, and its output is not seen.";
  const bool has_nan = std::ranges::any_of(waste.pods, [](const PodView* view) { return nan_run_of(*view); });
  return fmt::format("The work ended{}{}.", verdict.last_step ? fmt::format(" after step {}", *verdict.last_step) : "",
                     has_nan ? "" : ", and the log shows no error");
}

}  // namespace

std::optional<Waste> IdleGpus::find(PodSpan pods, const Job& job, const Now& now) {
  std::vector<const PodView*> idle;
  bool is_any_used = false;
  bool is_any_working = false;
  bool is_any_unknown = false;
  for (const PodView* view : pods) {
    const jobs::Pod& pod = view->pod();
    if (pod.peer.finished || pod.work_ended) continue;
    if (!pod.up_since) prepared_at_ = now.steady;
    Use use = fresh_use(*view);
    if (use == Use::idle && may_have_listening_rank(*view, job)) use = Use::unknown;
    is_any_used |= use == Use::in_use;
    is_any_working |= use == Use::working;
    is_any_unknown |= use == Use::unknown && (pod.gpus > 0 || view->is_silent);
    if (use == Use::idle && pod.gpus > 0) idle.push_back(view);
  }

  if (is_any_used) {
    used_from_ = used_from_.value_or(now.steady);
    std::erase_if(idle, [&](const PodView* view) {
      return !have_stayed_idle({&view, 1}, std::max(used_from_, prepared_at_), job.alarm, now);
    });
    return idle.empty() ? std::nullopt : std::optional(waste_of(std::move(idle), false, now));
  }
  // The idle pods may be waiting for the one that works, or of which nothing is known.
  if (std::exchange(used_from_, std::nullopt) || is_any_working) prepared_at_ = now.steady;
  if (idle.empty() || is_any_unknown || job.is_moving) return std::nullopt;
  if (!have_stayed_idle(idle, std::max(prepared_at_, job.moved_at), job.alarm, now)) return std::nullopt;
  return waste_of(std::move(idle), true, now);
}

bool uses_gpus_again(const PodView& view, SteadyTime time) {
  return fresh_use(view) == Use::in_use || (view.evidence.report && view.evidence.report->progress.printed_at > time);
}

bool is_idle_service(const PodView& view) {
  const auto may_hang = [](const RankActivity& rank) {
    return rank.stack && (rank.stack->state == Stack::State::frozen || rank.stack->state == Stack::State::waiting);
  };
  return fresh_reading(view) == Use::idle && awaits_requests(view) &&
         std::ranges::none_of(view.evidence.activity->activity().ranks, may_hang);
}

Verdict explain_idle_gpus(const Waste& waste, WallTime now) {
  const PodView& first = *waste.pods.front();
  const double gpus = gpus_of(waste);
  Verdict verdict{.reason = reasons::kGpusIdle,
                  .kind = VerdictKind::stall,
                  .owner = Owner::code,
                  .certainty = Certainty::likely,
                  .culprits = culprits_of(waste),
                  .culprit_last_lines = first.digest()->last_lines};
  for (const PodView* view : waste.pods) verdict.last_step = std::max(verdict.last_step, view->digest()->last_step);
  verdict.summary = fmt::format("{} hold{} {:g} GPU{} that no process has used since {} ({} so far){}. ",
                                upper_first(name_pods(waste)), waste.pods.size() == 1 ? "s" : "", gpus,
                                gpus == 1 ? "" : "s", format_time(waste.began), gpu_hours_text(gpus, now - waste.began),
                                waste.is_whole ? "" : ", while other pods of the job use theirs");
  verdict.summary += how_it_ended(waste, verdict);
  verdict.summary += how_the_loss_ended(waste, verdict);
  if (!use_of(first).programs.empty()) {
    verdict.notes.push_back(fmt::format("Among the processes of pod {}, which do next to nothing: {}.",
                                        first.state->pod, join(use_of(first).programs, ", ")));
  }
  verdict.next = fmt::format(
      "{}. If it is meant to wait, annotate it whichrank.dev/workload=service. Its output: kubectl -n {} logs {}",
      waste.is_whole ? "Delete the job to free its GPUs, and let its command exit when its program does"
                     : "Start the pod's program again, or run the job with fewer pods",
      shell_word(first.state->kube_namespace),
      shell_word(verdict.evidence.empty() ? first.state->pod : verdict.evidence.front().pod));
  return verdict;
}

}  // namespace whichrank::judge
