#pragma once

#include <functional>
#include <map>

#include "lib/judge/status.h"
#include "operator/publish/diagnosis_object.h"
#include "operator/publish/incident_ledger.h"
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
  // Told of the GPU-seconds that an incident has gained.
  using Loss = std::function<void(const std::string& kube_namespace, const jobs::VerdictSummary&, double gpu_seconds)>;

  // A Diagnosis is kept for `lifetime` after its incident was last counted.
  DiagnosisStore(Seconds lifetime, double writes_per_second, Loss loss)
      : lifetime_(lifetime), writes_per_second_(writes_per_second), loss_(std::move(loss)) {}

  void changed(WatchedDiagnosis diagnosis);
  void deleted(const std::string& uid);
  void forget_wanted();

  // `is_news` is for the outgoing webhook.
  void want(const DiagnosisHeader& header, const Verdict& verdict, const Published& published, bool is_news);
  // For a verdict of which only a part is known.
  void want_withdrawn(const DiagnosisHeader& header, const Published& published);
  // Changes the incident of a Diagnosis that there is, and nothing of its verdict.
  void amend(const DiagnosisHeader& header, jobs::IncidentRecord incident);
  // Where the attempts add their shares of this round. Null if there is no such Diagnosis.
  Tally* tally(const DiagnosisHeader& header);
  // For a Diagnosis that stands, and is of no use. One that has cost something goes only if its `heir` takes the hours.
  void want_removed(const std::string& kube_namespace, const std::string& name, const std::string& heir = "");
  // It also settles each incident by its tally, and removes what has expired.
  void reconcile(const Now& now, Writes& writes);

  // As it is wanted, or else as it is. Null if there is none.
  const WatchedDiagnosis* find(const std::string& kube_namespace, const std::string& name) const;
  enum class Presence { absent, on_its_way, stored };
  Presence presence(const DiagnosisHeader& header) const;
  // Empty until the watch has shown it.
  std::string uid_of(const DiagnosisHeader& header) const;
  // The first of the namespace that passes the test, and is neither withdrawn nor being removed; or null.
  const WatchedDiagnosis* find_standing(const std::string& kube_namespace,
                                        const std::function<bool(const WatchedDiagnosis&)>& test) const;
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
    std::optional<Tally> tally;
    std::optional<SteadyTime> without_pods_since;
    bool was_accepted = false;
    bool is_removed = false;

    const WatchedDiagnosis& latest() const { return wanted ? wanted->diagnosis : *watched; }
  };

  Wanted& want(WatchedDiagnosis diagnosis, Write::Verb verb, Json body, bool is_news);
  void settle(Entry& entry, Seconds interval, const Now& now);
  void want_patched(Entry& entry, Published published, Json patch, Write::Priority priority);
  static void write_difference(Entry& entry, const Now& now, Writes& writes);

  const Seconds lifetime_;
  const double writes_per_second_;
  const Loss loss_;
  std::map<std::pair<std::string, std::string>, Entry> entries_;  // by namespace and name
};

}  // namespace whichrank::op
