#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace whichrank::jobs {

// A kind of job that job_ref_of() recognises, as a user names it.
struct Kind {
  std::string_view word;
  std::string_view short_word;
  std::string_view kind;      // as in JobRef
  std::string_view resource;  // as kubectl lists it; empty if the job is only a label
  std::string_view label;     // holds the job's name on its pods; empty if none does
};

std::span<const Kind> all_kinds();

struct JobName {
  const Kind* kind = nullptr;
  std::string name;

  std::string text() const { return std::string(kind->word) + "/" + name; }

  // Finds the job's pods, and perhaps more. Empty for a pod.
  std::string selector() const;
};

// "job/llm", and the forms that kubectl prints or accepts, such as "job.batch/llm" and "Jobs/llm".
std::optional<JobName> parse_job_name(std::string_view text);

}  // namespace whichrank::jobs
