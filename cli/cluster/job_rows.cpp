#include "cli/cluster/job_rows.h"

#include <algorithm>

#include "lib/base/text.h"
#include "lib/jobs/pod_marks.h"

namespace whichrank::cli {
namespace {

std::optional<JobRow> row_of(const jobs::JobName& name, const JobPods& pods, const jobs::DeviceClaims& claims,
                             WallTime now) {
  JobRow row{.kube_namespace = printable(pods.front()->pod.state.kube_namespace),
             .name = {name.kind, printable(name.name)}};
  JobPods live;
  std::vector<const Json*> objects;
  bool uses_gpus = false;
  WallTime last_end;
  for (const GpuPod* listed : pods) {
    const jobs::Pod& pod = listed->pod;
    const std::optional<double> gpus = claims.gpus_of(pod);
    uses_gpus |= gpus.value_or(pod.gpus) > 0;
    if (!pod.job.owner.empty()) row.owner = pod.job.owner;
    if (!pod.job.queue.empty()) row.queue = pod.job.queue;
    last_end = std::max(last_end, pod.job.left_at.value_or(pod.state.ended_at.value_or(pod.created)));
    if (has_pod_ended(listed)) continue;
    live.push_back(listed);
    objects.push_back(&listed->object);
    row.gpus += gpus.value_or(pod.gpus);
    row.are_gpus_known &= gpus.has_value();
  }
  if (!uses_gpus) return std::nullopt;
  row.pods = static_cast<int>(live.size());
  row.part = printable((live.empty() ? pods : live).front()->pod.state.pod);
  if (live.empty()) row.ended_at = last_end;
  row.health = live.empty() ? health_of_ended_pods(pods) : health_of_live_pods(live, now);
  row.coverage = coverage_of(objects);
  return row;
}

}  // namespace

std::string JobRow::target() const {
  const std::string& pod = health.pod.empty() ? part : health.pod;
  return pod.empty() ? name.text() : "pod/" + pod;
}

bool is_in_trouble(const JobRow& row) { return !row.ended_at && is_trouble(row.health); }

std::vector<JobRow> job_rows(const std::map<std::string, GpuPod>& pods, const jobs::DeviceClaims& claims,
                             WallTime now) {
  std::map<std::pair<std::string, std::string>, std::pair<jobs::JobName, JobPods>> by_job;
  for (const auto& [uid, listed] : pods) {
    jobs::JobName name = jobs::job_name_of(jobs::PodMarks(listed.object), listed.pod.job);
    auto& job = by_job[{listed.pod.state.kube_namespace, name.is_deployment() ? name.text() : listed.pod.job.key}];
    job.first = std::move(name);
    job.second.push_back(&listed);
  }
  std::vector<JobRow> rows;
  std::map<std::pair<std::string, std::string>, int> namesakes;
  for (auto& [key, job] : by_job) {
    std::ranges::sort(job.second, {}, [](const GpuPod* pod) { return std::tie(pod->pod.created, pod->pod.state.pod); });
    std::optional<JobRow> row = row_of(job.first, job.second, claims, now);
    if (!row) continue;
    ++namesakes[{row->kube_namespace, row->name.text()}];
    rows.push_back(*std::move(row));
  }
  for (JobRow& row : rows) {
    if (namesakes[{row.kube_namespace, row.name.text()}] == 1) row.part.clear();
  }
  std::ranges::stable_sort(rows, {}, [](const JobRow& row) {
    return std::tuple(row.ended_at.has_value(), badness_order(row.health), -row.gpus);
  });
  return rows;
}

}  // namespace whichrank::cli
