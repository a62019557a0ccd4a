#pragma once

#include <deque>
#include <random>

#include "lib/evidence/digester.h"
#include "operator/jobs/job_tracker.h"
#include "tests/operator/simulated_rank.h"

namespace whichrank::op {

// An API server, kubelets and sidecars around the real JobTracker, for a gang of four pods of which the first prints
// its steps. Watches lag, reports are late or lost, and leaders change, all at random.
class SimulatedCluster {
 public:
  static constexpr int kPods = 4;
  static constexpr int kSleepingRank = 2;  // in the recorded dumps that hang() serves

  // What of one pod's evidence never reaches the operator, or comes late.
  struct PodLosses {
    bool counters = true;
    bool stacks = true;
    bool output = false;
    std::optional<Seconds> silent_after;  // since the start; its sidecar then sends nothing more
    int longest_report_delay = 2;         // in seconds, as are the rest
    int longest_watch_delay = 2;
  };
  // A zero is never.
  struct Losses {
    int seconds_per_leader_change = 120;
    int reports_per_loss = 8;
    int writes_per_refusal = 0;
    std::array<PodLosses, kPods> pods;
  };

  SimulatedCluster(unsigned seed, bool restarts_in_place, const Losses& losses, const JobPolicy& policy = {});

  // Called after each second with a leader, and for each write that the API server accepts.
  std::function<void(const judge::JobStatus&)> on_status = [](const judge::JobStatus&) {};
  std::function<void(const Write&)> on_write = [](const Write&) {};

  int random(int below) { return static_cast<int>(random_() % below); }
  void pass(int seconds);
  void train(int seconds);
  void hang(int seconds);

  void print(int index, const std::string& line);
  // Every other rank makes its next call, and waits there.
  void hold_up(int culprit, SimulatedRank::Doing doing);
  void kill_node(int index);
  void mark_node_lost(int index);
  void boot_node(int index);
  void end_container(int index, int exit_code, const std::string& reason = "Error");
  void restart_container(int index);
  void restart_helper(int index);
  void evict(int index);
  void begin_deletion(int index);
  // Its phase becomes Failed.
  void fail(int index);
  void replace(int index);
  // Its object leaves the API server.
  void remove(int index);
  // On every pod.
  void set_alarm(int seconds);
  // Nobody leads or watches for that long.
  void depose(int seconds);
  // No leader changes from here on.
  void calm() { is_calm_ = true; }

  SteadyTime now() const { return now_.steady; }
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
    SteadyTime arrives_at;  // its last report; a sidecar sends one at a time
    bool is_sampling = false;
    bool is_node_dead = false;
    bool is_node_lost = false;
    bool was_overdue = false;
    bool is_removed = false;
    SimulatedRank rank;
  };

  Pod create(int index);
  Json& container(int index, int which = 0) { return pods_.at(index).object["status"]["containerStatuses"][which]; }
  void changed(const Json& pod);
  bool happens(int once_in) { return once_in > 0 && random(once_in) == 0; }
  void node_changed(int index);
  void tick();
  void elect();
  void report(int index);
  void apply(const Write& write);

  std::mt19937 random_;
  const bool restarts_in_place_;
  const Losses losses_;
  const JobPolicy policy_;
  static constexpr SteadyTime kStart{1000s};
  Now now_{kStart, WallTime(1.8e9s)};
  std::vector<Pod> pods_;
  std::vector<Json> ended_pods_;
  std::map<std::string, Json> diagnoses_;
  int created_ = 0;
  int step_ = 0;
  std::optional<SteadyTime> hung_since_;
  bool is_calm_ = false;
  bool saw_code_fault_ = false;

  std::optional<NodeTracker> nodes_;
  std::optional<JobTracker> leader_;
  SteadyTime election_at_;
  std::deque<std::pair<SteadyTime, std::function<void()>>> watch_;
  std::multimap<SteadyTime, std::function<void()>> network_;
};

}  // namespace whichrank::op
