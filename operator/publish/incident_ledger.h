#pragma once

#include "lib/jobs/incident_record.h"
#include "operator/publish/incident_share.h"

// Every change to a stored incident. Each second that a pod holds a GPU is added once, by whichever leader moves
// `counted_until` past it, and nothing is ever subtracted.
namespace whichrank::op {

// The sum of the shares of one round.
struct Tally {
  double gpu_seconds = 0;  // since `counted_until`
  double gpus_held = 0;
  bool is_held = false;
  bool is_lower_bound = false;
  bool must_be_stored = false;  // an attempt gives its share for the last time
  std::optional<Ending> ending;

  void add(const Share& share, WallTime counted_until, WallTime now);
};

// The incident as it should now be stored. Empty if what is stored will do for `interval` after its last count.
std::optional<jobs::IncidentRecord> settled(const jobs::IncidentRecord& stored, const Tally& tally, Seconds interval,
                                            WallTime now);

// For an incident whose pods have all gone unseen. It ends where it was last counted.
jobs::IncidentRecord abandoned(jobs::IncidentRecord incident);

// The attempt's place among those that have not recovered; null if it has none.
const jobs::Occurrence* find_occurrence(const jobs::IncidentRecord& incident, const std::string& id);

// `backlog` is what the attempt held before `counted_until`, in GPU-seconds.
void add_occurrence(jobs::IncidentRecord& incident, jobs::Occurrence occurrence, double backlog);
// For an attempt that turns out to have another fault. The hours stay, and are not counted again elsewhere.
void remove_occurrence(jobs::IncidentRecord& incident, const std::string& id);
// A job that goes on has also recovered from its earlier attempts. Returns whether all occurrences now have.
bool recover_occurrence(jobs::IncidentRecord& incident, const std::string& id, const std::string& job_key, WallTime at);

}  // namespace whichrank::op
