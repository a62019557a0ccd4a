#pragma once

#include <map>

#include "operator/publish/diagnosis_object.h"
#include "operator/publish/write.h"

namespace whichrank::op {

// Every Diagnosis in the cluster, with those that this leader has queued and not yet seen there.
class DiagnosisStore {
 public:
  void changed(const Json& object);
  void deleted(const std::string& uid);
  void queued(const DiagnosisHeader& header, const Published& published);

  // Null if there is none.
  const Published* find(const std::string& kube_namespace, const std::string& name) const;
  // The Diagnosis that stands for this job's earlier pods, if the same fault blocked them on the same node; or "".
  std::string find_repeat(const std::string& kube_namespace, const jobs::JobRef& job,
                          const jobs::VerdictSummary& summary) const;
  // For each job key that has a Diagnosis: when the job last recovered, if it has.
  std::map<std::string, std::optional<WallTime>> epochs() const;

  // For a Diagnosis that stands, and that another has taken the place of.
  void expire(const std::string& kube_namespace, const std::string& name);
  void remove_expired(const Now& now, Writes& writes);

 private:
  struct Stored {
    std::string uid;
    std::string job;  // not the job key, which in a Job of independent pods is one pod's
    Published published;
    bool removing = false;
  };

  std::map<std::pair<std::string, std::string>, Stored> stored_;  // by namespace and name
};

}  // namespace whichrank::op
