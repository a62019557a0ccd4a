#pragma once

#include "lib/base/clock.h"
#include "lib/jobs/incident_record.h"
#include "lib/jobs/job.h"
#include "lib/jobs/verdict_summary.h"
#include "lib/model/verdict.h"

namespace whichrank::op {

inline constexpr const char* kDiagnosisApi = "whichrank.dev/v1alpha1";

// What a later leader needs of a Diagnosis to finish publishing it.
struct Published {
  jobs::VerdictSummary summary;
  std::string job_key;
  std::int64_t pods = 0;
  std::int64_t digests = 0;  // how many pods' whole digests it rests on
  std::optional<WallTime> epoch;
  WallTime at;
  WallTime expires;
  bool withdrawn = false;
  std::optional<WallTime> recovered;
  WallTime began;  // when the job stopped making progress
  double gpus = 0;
  std::string unseen;                            // what could not be watched of one of its pods
  std::optional<jobs::IncidentRecord> incident;  // an earlier release stored none

  bool operator==(const Published&) const = default;
};

struct DiagnosisHeader {
  std::string kube_namespace;
  std::string name;
  jobs::JobRef job;
};

// At most about 64 KiB besides its occurrences, however large the job.
Json diagnosis_object(const DiagnosisHeader& header, const Verdict& verdict, const Published& published);

// A merge patch, for a leader that did not write the object.
Json withdrawal_patch(const DiagnosisHeader& header, const Published& published);

// A merge patch of the incident and the expiry.
Json incident_patch(const Published& published);

Published published_from(const Json& diagnosis);

}  // namespace whichrank::op
