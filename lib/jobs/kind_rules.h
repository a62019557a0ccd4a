#pragma once

#include "lib/jobs/job.h"
#include "lib/jobs/kinds.h"
#include "lib/jobs/pod_marks.h"

// The functions in the table of kinds.
namespace whichrank::jobs::rules {

// Kind::recognise
std::optional<JobRef> labelled_group(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> train_job(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> job_set(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> mpi_job(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> kubeflow_job_of_that_kind(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> kubeflow_job(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> volcano_job(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> leader_worker_set(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> ray_cluster(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> batch_job(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> stateful_set(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> grove_scaling_group(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> grove_gang(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> sky_cluster(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> pod_group(const PodMarks& pod, const Kind& kind);
std::optional<JobRef> lone_pod(const PodMarks& pod, const Kind& kind);

// Kind::also_names
bool names_its_train_job(std::string_view name, std::string_view kind, std::string_view job);
bool names_its_ray_cluster(std::string_view name, std::string_view kind, std::string_view job);

// Kind::coupling
Coupling uncoupled(const PodMarks& pod);
Coupling loosely_coupled(const PodMarks& pod);
Coupling coupled_if_it_can_end(const PodMarks& pod);
Coupling batch_job_coupling(const PodMarks& pod);

// Kind::may_idle
bool always_serves(const PodMarks& pod, Coupling coupling);
bool ray_serves(const PodMarks& pod, Coupling coupling);
bool replicas_serve(const PodMarks& pod, Coupling coupling);
bool pod_group_serves(const PodMarks& pod, Coupling coupling);
bool lone_pod_serves(const PodMarks& pod, Coupling coupling);

// Kind::size
std::optional<int> leader_worker_set_size(const PodMarks& pod);
std::optional<int> grove_scaling_group_size(const PodMarks& pod);
std::optional<int> pod_group_size(const PodMarks& pod);

// The name of the pod's Deployment; empty if it has none.
std::string deployment_of(const PodMarks& pod);

// Whether a scheduler is told to start a controller's pods together.
bool is_gang_scheduled(const PodMarks& pod);

// An index or a count; empty for any other text.
std::optional<int> small_number(const std::string& text);

}  // namespace whichrank::jobs::rules
