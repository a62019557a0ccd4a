#pragma once

#include <map>

#include "lib/judge/status.h"
#include "operator/publish/diagnosis_object.h"
#include "operator/publish/write_slot.h"

namespace whichrank::op {

// The little of a Diagnosis that the operator keeps.
struct WatchedDiagnosis {
  DiagnosisHeader header;
  std::string uid;
  Published published;
  std::shared_ptr<const Verdict> verdict;  // null once it is withdrawn; a failure's lacks its evidence
};

WatchedDiagnosis watched_diagnosis(const Json& object);

// Every Diagnosis in the cluster, and those that this leader wants there. It writes the difference.
class DiagnosisStore {
 public:
  void changed(WatchedDiagnosis diagnosis);
  void deleted(const std::string& uid);
  void forget_wanted();

  // `is_news` is for the outgoing webhook.
  void want(const DiagnosisHeader& header, const Verdict& verdict, const Published& published, bool is_news);
  // For a verdict of which only a part is known.
  void want_withdrawn(const DiagnosisHeader& header, const Published& published);
  // For a Diagnosis that stands, and that another has taken the place of.
  void want_removed(const std::string& kube_namespace, const std::string& name);
  // It also removes those that have expired.
  void reconcile(const Now& now, Writes& writes);

  // As it is wanted, or else as it is. Null if there is none.
  const WatchedDiagnosis* find(const std::string& kube_namespace, const std::string& name) const;
  enum class Presence { absent, on_its_way, stored };
  Presence presence(const DiagnosisHeader& header) const;
  // Empty until the watch has shown it.
  std::string uid_of(const DiagnosisHeader& header) const;
  // The Diagnosis that stands for this job's earlier pods, if the same fault blocked them on the same node; or "".
  std::string find_repeat(const std::string& kube_namespace, const jobs::JobRef& job,
                          const jobs::VerdictSummary& summary) const;
  // For each job key that has a Diagnosis: when the job last recovered, if it has.
  std::map<std::string, std::optional<WallTime>> epochs() const;

 private:
  struct Wanted {
    WatchedDiagnosis diagnosis;  // as the watch will show it
    Write write;
    std::uint64_t hash = 0;
  };
  // It has at least one of the first two.
  struct Entry {
    std::optional<WatchedDiagnosis> watched;
    std::unique_ptr<Wanted> wanted;
    WriteSlot slot;
    bool was_accepted = false;
    bool is_removed = false;

    const WatchedDiagnosis& latest() const { return wanted ? wanted->diagnosis : *watched; }
  };

  void want(WatchedDiagnosis diagnosis, Write::Verb verb, Json body, bool is_news);
  static void write_difference(Entry& entry, const Now& now, Writes& writes);

  std::map<std::pair<std::string, std::string>, Entry> entries_;  // by namespace and name
};

}  // namespace whichrank::op
