// Random histories of one job that has logs and dumps, and no counters or stacks. Whatever happens to it and to the
// operator: a job that moves is never left failed, each failure gets exactly one Diagnosis, and no victim is blamed.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include "lib/model/names.h"
#include "tests/operator/simulated_cluster.h"

namespace whichrank::op {
namespace {

constexpr int kShards = 8;
constexpr int kHistoriesInShard = 250;
constexpr int kPods = SimulatedCluster::kPods;
constexpr int kTimeToSettle = 60;  // seconds in which a leader that has just started reaches a verdict

class History {
 public:
  explicit History(unsigned seed) : in_place_(seed % 2 == 0), cluster_(seed, in_place_, {}) {}

  void play() {
    cluster_.train(8);
    for (int episodes = 1 + cluster_.random(2); episodes > 0 && !testing::Test::HasFailure(); --episodes) {
      const auto episode = kEpisodes.at(cluster_.random(kEpisodes.size()));
      (this->*episode)(cluster_.random(kPods));
      train_until_clean();
    }
    if (testing::Test::HasFailure()) return;
    const auto ending = kEndings.at(cluster_.random(kEndings.size()));
    (this->*ending)(cluster_.random(kPods));
  }

  const std::string& story() const { return story_; }

 private:
  void tell(const char* what, int index) { story_ += fmt::format("{} {}; ", what, index); }

  void raise(int index) {
    cluster_.print(index, "Traceback (most recent call last):");
    cluster_.print(index, "  File \"/workspace/train.py\", line 31, in main");
    cluster_.print(index, "KeyError: 'text'");
  }
  void lose_peer(int index) {
    cluster_.print(index, fmt::format("node:7:9 [0] misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by "
                                      "remote peer 10.0.0.{}<4000>",
                                      cluster_.random(200)));
  }
  void time_out(int index) {
    cluster_.print(index, fmt::format("[rank{0}]:[E101 10:00:00.0 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog caught "
                                      "collective operation timeout: WorkNCCL(SeqNum=4, OpType=ALLREDUCE, NumelIn=1, "
                                      "NumelOut=1, Timeout(ms)=600000) ran for 600001 milliseconds before timing out.",
                                      index));
  }
  template <typename Action>
  static void each_but(int culprit, const Action& action) {
    for (int index = 0; index < kPods; ++index) {
      if (index != culprit) action(index);
    }
  }
  void start_again(int index) {
    if (in_place_) return cluster_.restart_container(index);
    cluster_.replace(index);
  }
  void expect_failure_of(int index) { culprits_.push_back(cluster_.name(index)); }

  // Episodes, after which the job trains on.
  void handled_error(int index) {
    tell("handled error", index);
    raise(index);
  }
  void helper_restart(int index) {
    tell("helper restart", index);
    cluster_.restart_helper(index);
  }
  void retried_transport_error(int index) {
    tell("retried transport error", index);
    lose_peer(index);
  }
  void victims_exit(int culprit) {
    cluster_.pass(cluster_.random(3));
    each_but(culprit, [&](int victim) { lose_peer(victim); });
    cluster_.pass(1 + cluster_.random(2));
    each_but(culprit, [&](int victim) { cluster_.end_container(victim, 1); });
  }
  void restart_all() {
    cluster_.pass(2 + cluster_.random(20));
    for (int index = 0; index < kPods; ++index) start_again(index);
    cluster_.pass(cluster_.random(10));
  }
  void crash(int index) {
    tell("crash", index);
    expect_failure_of(index);
    may_have_code_fault_ = true;
    raise(index);
    cluster_.end_container(index, 1);
    victims_exit(index);
    restart_all();
  }
  void out_of_memory(int index) {
    tell("out of memory", index);
    expect_failure_of(index);
    cluster_.end_container(index, 137, "OOMKilled");
    victims_exit(index);
    restart_all();
  }
  void worker_restart(int index) {
    tell("worker restart", index);
    expect_failure_of(index);
    raise(index);
    cluster_.print(index,
                   "E0101 10:00:00.0 1 api.py:869] failed (exitcode: 1) local_rank: 0 (pid: 77) of binary: python");
    cluster_.pass(cluster_.random(3));
    each_but(index, [&](int victim) { lose_peer(victim); });
    cluster_.pass(3 + cluster_.random(20));
  }
  void eviction(int index) {
    tell("eviction", index);
    expect_failure_of(index);
    cluster_.evict(index);
    cluster_.pass(cluster_.random(3));
    each_but(index, [&](int victim) { lose_peer(victim); });
    cluster_.pass(2 + cluster_.random(20));
    cluster_.replace(index);
    cluster_.pass(3 + cluster_.random(10));
  }
  void hang_until_alarm() {
    expect_failure_of(SimulatedCluster::kSleepingRank);
    for (int waited = 0; waited < 600 && cluster_.diagnoses().size() < culprits_.size(); ++waited) cluster_.hang(1);
  }
  void long_stall(int /*index*/) {
    tell("stall", SimulatedCluster::kSleepingRank);
    hang_until_alarm();
  }

  // Endings.
  void stop_all(int first) {
    for (int offset = 0; offset < kPods; ++offset) {
      const int index = (first + offset) % kPods;
      if (offset > 0 && cluster_.random(2) == 0) lose_peer(index);
      cluster_.begin_deletion(index);
      if (index == 0) cluster_.print(0, "saving a checkpoint at step 9999");
      cluster_.pass(cluster_.random(2));
      cluster_.end_container(index, 143);
    }
  }
  void suspension(int index) {
    tell("suspension", index);
    stop_all(index);
    expect_at_rest(0);
  }
  void success(int index) {
    tell("success", index);
    for (int pod = 0; pod < kPods; ++pod) cluster_.end_container(pod, 0, "Completed");
    expect_at_rest(0);
  }
  void stopped_hang(int index) {
    tell("hang, then a stop", index);
    hang_until_alarm();
    cluster_.hang(cluster_.random(10));
    stop_all(index);
    expect_at_rest(1);
    EXPECT_EQ(json_string(standing().at(0), {"status", "reason"}), "CollectiveStalled");
    EXPECT_EQ(json_array(standing().at(0), {"status", "culprits"}).size(), 1);
  }
  void timeout(int index) {
    tell("timeout", index);
    expect_failure_of(index);
    cluster_.pass(10);
    each_but(index, [&](int victim) { time_out(victim); });
    cluster_.pass(cluster_.random(20));
    each_but(index, [&](int victim) { cluster_.end_container(victim, 134); });
    expect_at_rest(1);

    EXPECT_THAT(json_string(standing().at(0), {"status", "culprit"}), testing::HasSubstr(cluster_.name(index)));
  }

  std::vector<Json> standing() const {
    std::vector<Json> found;
    for (const auto& [name, diagnosis] : cluster_.diagnoses()) {
      if (!json_bool(diagnosis, {"status", "withdrawn"})) found.push_back(diagnosis);
    }
    return found;
  }
  bool has_marks() const {
    for (int index = 0; index < kPods; ++index) {
      const jobs::Pod pod = jobs::pod_of(cluster_.pod(index));
      const bool has_annotation =
          !json_string(cluster_.pod(index), {"metadata", "annotations", names::kDiagnosisAnnotation}).empty();
      if (has_annotation || !pod.verdict_label.empty() || !pod.fault_condition.empty()) return true;
    }
    return false;
  }

  void train_until_clean() {
    cluster_.train(20);
    const auto is_clean = [&] {
      return cluster_.diagnoses().size() >= culprits_.size() && standing().empty() && !has_marks();
    };
    for (int waited = 0; waited < 3 * kTimeToSettle && !is_clean(); waited += 5) cluster_.train(5);
    cluster_.train(10);
    EXPECT_FALSE(has_marks());
    expect_diagnoses(0);
  }
  void expect_at_rest(std::size_t standing_verdicts) {
    cluster_.pass(20);
    cluster_.calm();
    cluster_.pass(kTimeToSettle);
    expect_diagnoses(standing_verdicts);
  }
  void expect_diagnoses(std::size_t standing_verdicts) {
    std::vector<Json> all;
    std::string listing;
    for (const auto& [name, diagnosis] : cluster_.diagnoses()) {
      all.push_back(diagnosis["status"]);
      listing += dump_json({name, all.back()["summary"], all.back()["published"], all.back()["withdrawn"]}) + "\n";
    }
    std::ranges::sort(all, {}, [](const Json& status) { return json_string(status, {"published"}); });
    ASSERT_EQ(all.size(), culprits_.size()) << listing;
    ASSERT_EQ(standing().size(), standing_verdicts) << listing;
    for (std::size_t i = 0; i < all.size(); ++i) {
      for (const Json& culprit : json_array(all[i], {"culprits"})) EXPECT_EQ(culprit["pod"], culprits_[i]) << listing;
    }
    const bool saw_code_fault = cluster_.take_code_fault();
    EXPECT_TRUE(may_have_code_fault_ || !saw_code_fault) << listing;
    may_have_code_fault_ = false;
  }

  using Episode = void (History::*)(int);
  static constexpr std::array<Episode, 8> kEpisodes = {
      &History::handled_error, &History::helper_restart, &History::retried_transport_error,
      &History::crash,         &History::out_of_memory,  &History::worker_restart,
      &History::eviction,      &History::long_stall};
  static constexpr std::array<Episode, 4> kEndings = {&History::suspension, &History::success, &History::stopped_hang,
                                                      &History::timeout};

  const bool in_place_;
  SimulatedCluster cluster_;
  std::vector<std::string> culprits_;  // one for each failure so far
  bool may_have_code_fault_ = false;
  std::string story_;
};

class Histories : public testing::TestWithParam<int> {};

TEST_P(Histories, GetOneFairVerdictForEachFailureAndNoneWhileTheyMove) {
  for (int i = 0; i < kHistoriesInShard; ++i) {
    const unsigned seed = GetParam() * kHistoriesInShard + i;
    History history(seed);
    EXPECT_NO_THROW(history.play());
    ASSERT_FALSE(HasFailure()) << "seed " << seed << ": " << history.story();
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, Histories, testing::Range(0, kShards));

}  // namespace
}  // namespace whichrank::op
