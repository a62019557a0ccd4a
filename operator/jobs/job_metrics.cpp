#include "operator/jobs/job_metrics.h"

#include <algorithm>
#include <array>

#include "lib/judge/waste.h"

namespace whichrank::op {

namespace {

// Independent pods share their job's labels, so the one in the worst state is shown.
int badness(const judge::JobStatus& status) {
  using Word = judge::JobState::Word;
  constexpr std::array kBestFirst = {Word::ended,  Word::moving,  Word::idle,   Word::unknown,
                                     Word::paused, Word::failing, Word::failed, Word::stalled};
  return static_cast<int>(std::ranges::find(kBestFirst, status.state.word()) - kBestFirst.begin());
}

}  // namespace

JobMetrics::JobMetrics(http::Metrics& metrics)
    : metrics_(metrics),
      verdicts_(metrics.counters("verdicts_total", "Verdicts that were published.")),
      stalls_(metrics.counters("stalls_total", "Stalls that two samples confirmed.").Add({})),
      endings_(metrics.counters("stalled_jobs_ended_total", "Jobs that were ended because they stalled.").Add({})),
      diagnoses_(metrics.counters("incidents_total", "Stalls and failures that got a Diagnosis.").Add({})),
      delays_(metrics.counters("verdict_delay_seconds_total", "Their time from fault to verdict.").Add({})),
      losses_(
          metrics.counters("gpu_seconds_lost_total", "GPU time that jobs held from a fault to their end or recovery.")),
      pods_(metrics.gauges("pods", "Watched pods that have not ended.").Add({})),
      unreported_(metrics.gauges("pods_unreported", "Watched pods whose output the operator cannot see.").Add({})),
      state_(metrics.gauges("job_state", "1 for the job's state, which is unknown without fresh evidence.")),
      since_progress_(metrics.gauges("job_seconds_since_progress", "Since the job was last seen to move.")),
      stalled_(metrics.gauges("job_stalled", "1 while ranks wait and nothing moves, as in a checkpoint.")),
      alarm_(metrics.gauges("job_stall_alarm", "1 while a stall has lasted too long to be a pause.")),
      longest_pause_(metrics.gauges("job_longest_pause_seconds", "The longest stall that the job came back from.")),
      straggler_(metrics.gauges("job_straggler_rank", "The rank that the others keep waiting for.")),
      time_(metrics.gauges("job_time_seconds", "The job's time since it first moved, by state.")) {}

JobCounters JobMetrics::counters() {
  return {[this](const Verdict& verdict) {
            verdicts_.Add({{"reason", verdict.reason}, {"owner", std::string(to_string(verdict.owner))}}).Increment();
          },
          [this] { stalls_.Increment(); },
          [this] { endings_.Increment(); },
          [this](const std::string& message) { metrics_.error("judge", message); },
          [this](Seconds delay) {
            diagnoses_.Increment();
            delays_.Increment(delay.count());
          },
          [this](const std::string& kube_namespace, const jobs::VerdictSummary& summary, double gpu_seconds) {
            losses_
                .Add({{"job_namespace", kube_namespace},
                      {"reason", summary.reason},
                      {"owner", std::string(to_string(summary.owner))},
                      {"node", summary.culprit_node}})
                .Increment(gpu_seconds);
          }};
}

void JobMetrics::show(const JobTracker::Inventory& inventory, const Now& now) {
  pods_.Set(static_cast<double>(inventory.pods));
  unreported_.Set(static_cast<double>(inventory.unreported));
  std::map<prometheus::Labels, const judge::JobStatus*> jobs;
  for (const Attempt* attempt : inventory.running) {
    const judge::JobStatus*& worst = jobs[{{"job_namespace", attempt->kube_namespace()},
                                           {"job_kind", attempt->job().kind},
                                           {"job_name", attempt->job().name}}];
    if (worst == nullptr || badness(attempt->status()) > badness(*worst)) worst = &attempt->status();
  }
  for (const auto& [job, worst] : jobs) {
    const judge::JobStatus& status = *worst;
    const auto in_state = [&job = job](std::string_view state) {
      prometheus::Labels labels = job;
      labels["state"] = state;
      return labels;
    };
    const judge::JobState::Word word = status.state.word();
    state_.set(in_state(to_string(word)), 1);
    // A job whose peer cannot start, or whose GPUs are held for nothing, has a Diagnosis and raises no critical alert.
    const bool is_alarm = word == judge::JobState::Word::stalled && status.verdict() != nullptr &&
                          status.verdict()->reason != reasons::kPeerPending && !judge::is_waste(*status.verdict());
    const bool stands_still = is_alarm || word == judge::JobState::Word::paused;
    const auto moved = status.last_move;
    if (!moved && !stands_still) continue;
    if (moved) since_progress_.set(job, (now.steady - *moved).count());
    stalled_.set(job, stands_still ? 1 : 0);
    alarm_.set(job, is_alarm ? 1 : 0);
    longest_pause_.set(job, status.memory.longest_pause.count());
    const judge::JobTimes& times = status.times;
    for (const auto& [state, time] :
         {std::pair{"progress", times.progress}, {"waiting", times.waiting}, {"stalled", times.stalled}}) {
      time_.set(in_state(state), time.count());
    }
    if (status.slowdown && status.slowdown->culprits.front().rank) {
      straggler_.set(job, *status.slowdown->culprits.front().rank);
    }
  }
  for (http::GaugeSet* gauges : {&state_, &since_progress_, &stalled_, &alarm_, &longest_pause_, &straggler_, &time_}) {
    gauges->drop_others();
  }
}

}  // namespace whichrank::op
