#include "operator/jobs/job_metrics.h"

#include <algorithm>

namespace whichrank::op {

JobMetrics::JobMetrics(http::Metrics& metrics)
    : metrics_(metrics),
      verdicts_(metrics.counters("verdicts_total", "Verdicts that were published.")),
      stalls_(metrics.counters("stalls_total", "Stalls that two samples confirmed.").Add({})),
      endings_(metrics.counters("stalled_jobs_ended_total", "Jobs that were ended because they stalled.").Add({})),
      diagnoses_(metrics.counters("incidents_total", "Stalls and failures that got a Diagnosis.").Add({})),
      delays_(metrics.counters("verdict_delay_seconds_total", "Their time from fault to verdict.").Add({})),
      losses_(
          metrics.counters("gpu_seconds_lost_total", "GPU time that jobs held from a fault to their end or recovery.")),
      pods_(metrics.gauges("pods", "Injected pods that have not ended.").Add({})),
      unreported_(metrics.gauges("pods_unreported", "Injected pods whose output the operator cannot see.").Add({})),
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
  // Independent pods share their job's labels, so the one in the worst state is shown, by setting it last.
  std::vector<const Attempt*> running = inventory.running;
  std::ranges::stable_sort(running, {}, [](const Attempt* attempt) {
    return std::pair(attempt->status().directive.alarm, attempt->status().directive.stalled);
  });
  for (const Attempt* attempt : running) {
    const judge::JobStatus& status = attempt->status();
    const auto moved = status.last_move;
    if (!moved && !status.directive.stalled) continue;
    const prometheus::Labels job = {{"job_namespace", attempt->kube_namespace()},
                                    {"job_kind", attempt->job().kind},
                                    {"job_name", attempt->job().name}};
    if (moved) since_progress_.set(job, (now.steady - *moved).count());
    stalled_.set(job, status.directive.stalled ? 1 : 0);
    alarm_.set(job, status.directive.alarm ? 1 : 0);
    longest_pause_.set(job, status.memory.longest_pause.count());
    const judge::JobTimes& times = status.times;
    for (const auto& [state, time] :
         {std::pair{"progress", times.progress}, {"waiting", times.waiting}, {"stalled", times.stalled}}) {
      prometheus::Labels labels = job;
      labels["state"] = state;
      time_.set(labels, time.count());
    }
    if (status.slowdown && status.slowdown->culprits.front().rank) {
      straggler_.set(job, *status.slowdown->culprits.front().rank);
    }
  }
  for (http::GaugeSet* gauges : {&since_progress_, &stalled_, &alarm_, &longest_pause_, &straggler_, &time_}) {
    gauges->drop_others();
  }
}

}  // namespace whichrank::op
