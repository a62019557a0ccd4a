#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace whichrank::jobs {

struct JobRef;
class PodMarks;

// How a job's pods depend on each other.
enum class Coupling {
  none,     // each works alone
  assumed,  // they share a verdict, but may well work without one of them
  all,      // none can work without the others
};

// All that differs from one kind of job to the next. The table is in kinds.cpp.
struct Kind {
  // How a user names it.
  std::string_view word;
  std::string_view short_word;
  std::string_view resource;  // as kubectl lists it; empty if the job is only a mark on its pods

  // How its pods show it.
  std::string_view kind;         // as in JobRef
  std::string_view api_version;  // as in JobRef
  std::string_view label;        // holds the job's name; empty if none does
  std::string_view selector;     // without such a label, finds the pods of all such jobs, and perhaps more
  // Null if it is only another name for jobs of other kinds.
  std::optional<JobRef> (*recognise)(const PodMarks&, const Kind&) = nullptr;
  // Whether WORD/`name` also means the job of that JobRef::kind and JobRef::name.
  bool (*also_names)(std::string_view name, std::string_view kind, std::string_view job) = nullptr;

  // How it behaves, where the pod's own settings do not say.
  Coupling (*coupling)(const PodMarks&) = nullptr;        // null for `all`
  bool (*may_idle)(const PodMarks&, Coupling) = nullptr;  // null for never
  std::optional<int> (*size)(const PodMarks&) = nullptr;  // in pods
  bool has_one_pod = false;
  bool may_be_replicas = false;     // its pods are only assumed to be a gang, so as a service each works alone
  bool adds_unneeded_pods = false;  // as an autoscaler does, for other tasks than those that run
  bool deletes_on_failure = false;  // it deletes a failed pod's peers, even if a StatefulSet created them
  bool reuses_names = false;        // nothing but time tells its pods from those of an earlier job of that name
};

// An outer controller comes before an inner one, whose labels its pods carry too.
std::span<const Kind> all_kinds();

const Kind& kind_of(const JobRef& job);

struct JobName {
  const Kind* kind = nullptr;
  std::string name;

  std::string text() const { return std::string(kind->word) + "/" + name; }
  bool is_pod() const { return kind->has_one_pod; }
  bool is_deployment() const { return kind->kind == "Deployment"; }

  // Finds the job's pods, and perhaps more. Empty for a pod.
  std::string selector() const;

  // Whether it means the job of that JobRef::kind and JobRef::name.
  bool means(std::string_view job_kind, std::string_view job_name) const;
};

// Nothing else may reach a selector or a command line.
bool is_object_name(std::string_view name);

// "job/llm", and the forms that kubectl prints or accepts, such as "job.batch/llm" and "Jobs/llm".
std::optional<JobName> parse_job_name(std::string_view text);

// What a user would call the pod's job. A Deployment is one name for all of its pods, though each is a job.
JobName job_name_of(const PodMarks& pod, const JobRef& job);

}  // namespace whichrank::jobs
