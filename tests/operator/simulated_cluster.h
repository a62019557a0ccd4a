#pragma once

#include <deque>
#include <random>

#include "lib/evidence/digester.h"
#include "operator/jobs/job_tracker.h"

namespace whichrank::op {

// An API server, kubelets and sidecars around the real JobTracker, for a gang of four pods of which the first prints
// its steps. Watches lag, reports are late or lost, and leaders change, all at random.
class SimulatedCluster {
 public:
  static constexpr int kPods = 4;
  static constexpr int kSleepingRank = 2;  // in the recorded dumps that hang() serves

  SimulatedCluster(unsigned seed, bool restarts_in_place);

  int random(int below) { return static_cast<int>(random_() % below); }
  void pass(int seconds);
  void train(int seconds);
  void hang(int seconds);

  void print(int index, const std::string& line);
  void end_container(int index, int exit_code, const std::string& reason = "Error");
  void restart_container(int index);
  void restart_helper(int index);
  void evict(int index);
  void begin_deletion(int index);
  void replace(int index);
  // No leader changes from here on.
  void calm() { is_calm_ = true; }

  const Json& pod(int index) const { return pods_.at(index).object; }
  std::string name(int index) const { return json_string(pod(index), {"metadata", "name"}); }
  const std::map<std::string, Json>& diagnoses() const { return diagnoses_; }
  // Whether a pod has ever been given this condition since the last call.
  bool take_code_fault() { return std::exchange(saw_code_fault_, false); }

 private:
  struct Pod {
    Json object;
    diagnosis::Digester digester;
    std::size_t stream = 0;
    std::int64_t epoch = 0;
    ProgressReport progress;
    SteadyTime report_at;
    bool is_sampling = false;
  };

  Pod create(int index);
  Json& container(int index, int which = 0) { return pods_.at(index).object["status"]["containerStatuses"][which]; }
  void changed(const Json& pod);
  void tick();
  void elect();
  void report(int index);
  void apply(const Write& write);

  std::mt19937 random_;
  const bool restarts_in_place_;
  Now now_{SteadyTime(1000s), WallTime(1.8e9s)};
  std::vector<Pod> pods_;
  std::vector<Json> ended_pods_;
  std::map<std::string, Json> diagnoses_;
  int created_ = 0;
  int step_ = 0;
  std::optional<SteadyTime> hung_since_;
  bool is_calm_ = false;
  bool saw_code_fault_ = false;

  NodeTracker nodes_{{}, {}};
  std::optional<JobTracker> leader_;
  SteadyTime election_at_;
  std::deque<std::pair<SteadyTime, std::function<void()>>> watch_;
  std::multimap<SteadyTime, std::function<void()>> network_;
};

}  // namespace whichrank::op
