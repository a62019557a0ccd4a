// Each seeded history is played twice: with all of its evidence, and with some taken away or delayed, writes refused
// and leaders changed. The first must find the fault. The second may only say less.

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <set>

#include "lib/model/names.h"
#include "tests/operator/simulated_cluster.h"

namespace whichrank::op {
namespace {

using Doing = SimulatedRank::Doing;
using Losses = SimulatedCluster::Losses;

constexpr int kLossyShards = 8;
constexpr int kLossyHistoriesInShard = 400;
constexpr int kRanks = SimulatedCluster::kPods;
constexpr int kLongestDelay = 8;
// "Moving" may outlive the last step by a sidecar's patience, the time after which a pod is silent, two ticks, and a
// report's delay.
constexpr Seconds kLongestStaleNews = 3s + 8s + 2s + Seconds(kLongestDelay);

enum class Fault {
  none,
  hang_then_timeout,
  hang_then_stop,
  hang_then_victim_deleted,
  mismatch,
  node_dies,
  node_reboots_soon,
  uncaught_exception,
  silent_exit,  // with any code, and no word of why
  oom_kill,
  eviction,
  last = eviction,
};

struct Plan {
  Fault fault = Fault::none;
  int culprit = 0;
  int exit_code = 0;
  std::optional<int> handler;  // the pod that logs an error and goes on
  int handled_before = 0;      // seconds before the fault
  bool has_checkpoint = false;
  bool victims_exit = false;
  bool ends_stalled_jobs = false;
  int fault_at = 0;  // seconds from the start

  explicit Plan(std::mt19937& random) {
    constexpr std::array kExitCodes = {1, 2, 134, 137, 139, 143, 255};
    fault = static_cast<Fault>(random() % (static_cast<int>(Fault::last) + 1));
    culprit = static_cast<int>(random() % kRanks);
    exit_code = kExitCodes.at(random() % kExitCodes.size());
    if (random() % 2 == 0) handler = random() % 2 == 0 ? culprit : static_cast<int>(random() % kRanks);
    handled_before = 12 + static_cast<int>(random() % 30);
    has_checkpoint = random() % 3 == 0;
    victims_exit = random() % 2 == 0;
    ends_stalled_jobs = fault == Fault::hang_then_stop && random() % 2 == 0;
    fault_at = 20 + (has_checkpoint ? 5 : 0) + handled_before;
  }

  // The only proof that the history holds, if any.
  std::optional<Proof> proof() const {
    if (fault == Fault::mismatch) return Proof::calls_differ;
    if (fault == Fault::uncaught_exception) return Proof::uncaught_exception;
    const bool cluster_knows = fault == Fault::node_dies || fault == Fault::node_reboots_soon ||
                               fault == Fault::oom_kill || fault == Fault::eviction;
    return cluster_knows ? std::optional(Proof::cluster_outcome) : std::nullopt;
  }
};

Losses no_losses() {
  Losses losses{.seconds_per_leader_change = 0, .reports_per_loss = 0};
  losses.pods.fill({.counters = false, .stacks = false, .longest_report_delay = 0, .longest_watch_delay = 0});
  return losses;
}

Losses some_losses(const Plan& plan, std::mt19937& random) {
  const auto one_in = [&](unsigned count) { return random() % count == 0; };
  Losses losses{.seconds_per_leader_change = one_in(2) ? 40 : 0,
                .reports_per_loss = one_in(2) ? 4 : 0,
                .writes_per_refusal = one_in(2) ? 3 : 0};
  const bool has_no_plugin = one_in(5);
  const bool has_no_agent = one_in(5);
  for (SimulatedCluster::PodLosses& pod : losses.pods) {
    pod = {.counters = has_no_plugin || one_in(8),
           .stacks = has_no_agent || one_in(8),
           .output = one_in(8),
           .longest_report_delay = one_in(4) ? kLongestDelay : 1,
           .longest_watch_delay = one_in(4) ? kLongestDelay : 1};
    // Most often just as the job stops, which is how a node's death looks.
    if (one_in(8)) pod.silent_after = Seconds(one_in(2) ? plan.fault_at : random() % (plan.fault_at + 30));
  }
  return losses;
}

// All that users were told.
struct Told {
  std::vector<std::string> mistakes;
  std::optional<Verdict> diagnosis;  // the last that stands
  bool code_fault = false;
  bool ended = false;
};

class LossyHistory {
 public:
  LossyHistory(const Plan& plan, unsigned seed, const Losses& losses)
      : plan_(plan),
        losses_(losses),
        cluster_(seed, false, losses,
                 {.ending = plan.ends_stalled_jobs ? JobPolicy::Ending::always : JobPolicy::Ending::never}) {
    cluster_.on_status = [this](const judge::JobStatus& status) { check(status); };
    cluster_.on_write = [this](const Write& write) { check(write); };
  }

  Told play() {
    train(10);
    if (plan_.has_checkpoint) {
      may_blame(0);
      cluster_.hold_up(0, Doing::saving);
      cluster_.pass(5);
    }
    train(10);
    if (plan_.handler) raise(*plan_.handler, "");
    train(plan_.handled_before);
    suffer_fault();
    cluster_.pass(30);
    cluster_.calm();
    cluster_.pass(losses_.writes_per_refusal > 0 ? 150 : 30);  // a refused write is tried again within two minutes

    int standing = 0;
    for (const auto& [name, diagnosis] : cluster_.diagnoses()) {
      if (json_bool(diagnosis, {"status", "withdrawn"})) continue;
      told_.diagnosis = verdict_from_json(diagnosis["status"]);
      if (++standing > 1) complain("two Diagnoses stand", *told_.diagnosis);
    }
    told_.code_fault = cluster_.take_code_fault();
    return told_;
  }

 private:
  void train(int seconds) {
    for (int second = 0; second < seconds; ++second) {
      moved_at_ = cluster_.now();
      if (moved_at_ - blamable_since_ > kLongestStaleNews + 5s) blamable_.clear();
      cluster_.train(1);
      // Only the first pod prints steps. The others' lines are of no known kind.
      for (int index = 1; index < kRanks; ++index) cluster_.print(index, "uploaded a shard");
    }
  }
  void may_blame(int index) {
    blamable_.insert(cluster_.name(index));
    blamable_since_ = cluster_.now();
  }
  // PyTorch puts the rank before each line of an exception that nothing caught.
  void raise(int index, const std::string& prefix) {
    cluster_.print(index, prefix + "Traceback (most recent call last):");
    cluster_.print(index, prefix + "  File \"/workspace/train.py\", line 31, in main");
    cluster_.print(index, prefix + "KeyError: 'text'");
  }
  void each_victim(const std::function<void(int)>& action) const {
    for (int index = 0; index < kRanks; ++index) {
      if (index != plan_.culprit && index != deleted_victim_) action(index);
    }
  }
  void victims_time_out() {
    each_victim([&](int victim) {
      cluster_.print(victim, fmt::format("[rank{0}]:[E101 10:00:00.0 ProcessGroupNCCL.cpp:616] [Rank {0}] Watchdog "
                                         "caught collective operation timeout: WorkNCCL(SeqNum=4, OpType=ALLREDUCE, "
                                         "NumelIn=1, NumelOut=1, Timeout(ms)=600000) ran for 600001 milliseconds "
                                         "before timing out.",
                                         victim));
    });
    cluster_.pass(2);
    each_victim([&](int victim) { cluster_.end_container(victim, 134); });
  }
  void victims_lose_their_peer() {
    if (!plan_.victims_exit) return;
    cluster_.pass(1);
    each_victim([&](int victim) {
      cluster_.print(victim,
                     "node:7:9 [0] misc/socket.cc:49 NCCL WARN socketProgress: Connection closed by remote "
                     "peer 10.0.0.9<4000>");
    });
    cluster_.pass(2);
    each_victim([&](int victim) { cluster_.end_container(victim, 1); });
  }
  void stop_all() {
    for (int index = 0; index < kRanks; ++index) cluster_.begin_deletion(index);
    cluster_.pass(1);
    for (int index = 0; index < kRanks; ++index) cluster_.end_container(index, 143);
  }

  void suffer_fault() {
    const int culprit = plan_.culprit;
    if (plan_.fault == Fault::none) {
      for (int index = 0; index < kRanks; ++index) cluster_.end_container(index, 0, "Completed");
      return;
    }
    may_blame(culprit);
    has_fault_ = true;
    cluster_.hold_up(culprit, plan_.fault == Fault::mismatch ? Doing::other_call : Doing::loading);
    switch (plan_.fault) {
      case Fault::hang_then_timeout:
      case Fault::mismatch:
        cluster_.pass(plan_.victims_exit ? 6 : 40);  // before or after the alarm
        return victims_time_out();
      case Fault::hang_then_victim_deleted:
        cluster_.pass(6);
        deleted_victim_ = (culprit + 1) % kRanks;
        cluster_.begin_deletion(*deleted_victim_);
        cluster_.end_container(*deleted_victim_, 143);
        cluster_.pass(plan_.victims_exit ? 3 : 40);
        return victims_time_out();
      case Fault::hang_then_stop:
        cluster_.pass(60);
        return stop_all();
      case Fault::node_dies:
        cluster_.kill_node(culprit);
        victims_lose_their_peer();
        cluster_.pass(50);
        cluster_.mark_node_lost(culprit);
        cluster_.pass(40);
        cluster_.boot_node(culprit);
        cluster_.pass(30);
        return stop_all();
      case Fault::node_reboots_soon:
        cluster_.kill_node(culprit);
        victims_lose_their_peer();
        cluster_.pass(25);
        return cluster_.boot_node(culprit);
      case Fault::uncaught_exception:
        raise(culprit, fmt::format("[rank{}]: ", culprit));
        cluster_.end_container(culprit, 1);
        break;
      case Fault::silent_exit:
        cluster_.end_container(culprit, plan_.exit_code);
        break;
      case Fault::oom_kill:
        cluster_.end_container(culprit, 137, "OOMKilled");
        break;
      default:
        cluster_.evict(culprit);
    }
    victims_lose_their_peer();
  }

  void complain(const std::string& what, const Verdict& verdict) {
    told_.mistakes.push_back(fmt::format("at {:.0f} s {}: {}: {}", cluster_.now().time_since_epoch().count() - 1000,
                                         what, verdict.reason, verdict.summary));
  }
  // Without counters, the first 20 s of output after a traceback may be a dying process's last words.
  bool may_look_fatal() const {
    return plan_.handler == plan_.culprit && plan_.handled_before <= 20 && losses_.pods.at(plan_.culprit).counters;
  }
  void check(const Verdict& verdict) {
    // If the hang was not seen, the deletion is all that is known to have happened.
    const bool names_deletion = deleted_victim_ && verdict.reason == reasons::kProcessKilled &&
                                verdict.culprits.size() == 1 &&
                                verdict.culprits[0].pod == cluster_.name(*deleted_victim_);
    if (names_deletion) return;
    for (const Culprit& culprit : verdict.culprits) {
      const bool is_placed = !culprit.pod.empty() || culprit.rank;
      const std::string pod = culprit.pod.empty() && culprit.rank ? cluster_.name(*culprit.rank) : culprit.pod;
      if (is_placed && !blamable_.contains(pod)) complain("a victim is blamed", verdict);
    }
    const std::optional<Proof> proof = verdict.certainty.proof();
    if (proof && (!has_fault_ || proof != plan_.proof())) complain("there is no such proof", verdict);
    if (verdict.reason == "ApplicationError" && plan_.fault != Fault::uncaught_exception && !may_look_fatal()) {
      complain("a handled error is blamed", verdict);
    }
  }
  void check(const judge::JobStatus& status) {
    if (status.verdict() != nullptr) check(*status.verdict());
    const auto is_moving = [](const RankGroup& group) { return group.state == RankGroup::State::moving; };
    const bool says_moving =
        status.state.word() == judge::JobState::Word::moving || std::ranges::any_of(status.ranks, is_moving);
    if (says_moving && cluster_.now() - moved_at_ > kLongestStaleNews) complain("it is said to move", {});
  }
  void check(const Write& write) {
    told_.ended |= write.key.starts_with("end/");
    if (!write.key.starts_with("diagnosis/") || json_bool(write.body, {"status", "withdrawn"})) return;
    if (write.verb != Write::Verb::apply) return;  // it holds no verdict
    const Verdict verdict = verdict_from_json(write.body["status"]);
    check(verdict);
    if (was_proven_ && !verdict.certainty.is_proven()) complain("a proven verdict is replaced", verdict);
    was_proven_ |= verdict.certainty.is_proven();
  }

  const Plan& plan_;
  const Losses losses_;
  SimulatedCluster cluster_;
  SteadyTime moved_at_;
  std::set<std::string> blamable_;  // the pods that hold the job up, or did until a moment ago
  SteadyTime blamable_since_;
  std::optional<int> deleted_victim_;
  bool has_fault_ = false;
  bool was_proven_ = false;
  Told told_;
};

void expect_found(const Plan& plan, const Told& told) {
  ASSERT_EQ(told.diagnosis.has_value(), plan.fault != Fault::none);
  EXPECT_EQ(told.code_fault, plan.fault == Fault::uncaught_exception);
  EXPECT_EQ(told.ended, plan.ends_stalled_jobs);
  if (!told.diagnosis) return;
  const Verdict& verdict = *told.diagnosis;
  SCOPED_TRACE(verdict.reason + ": " + verdict.summary);
  if (plan.fault == Fault::mismatch) {
    EXPECT_EQ(verdict.reason, reasons::kCollectiveMismatch);
  } else {
    EXPECT_EQ(verdict.certainty.proof(), plan.proof());
  }
  ASSERT_EQ(verdict.culprits.size(), 1);
  EXPECT_THAT(verdict.culprits.front().pod, testing::StartsWith(fmt::format("llm-{}-", plan.culprit)));
  if (plan.fault == Fault::node_dies || plan.fault == Fault::node_reboots_soon) {
    EXPECT_EQ(verdict.owner, Owner::node);
  }
  if (plan.fault == Fault::hang_then_timeout || plan.fault == Fault::hang_then_stop) {
    EXPECT_THAT(verdict.summary, testing::HasSubstr("load_batch (data.py:41)"));
  }
}

void expect_no_more(const Told& lossy, const Told& whole) {
  EXPECT_LE(lossy.diagnosis.has_value(), whole.diagnosis.has_value());
  EXPECT_LE(lossy.code_fault, whole.code_fault);
  EXPECT_LE(lossy.ended, whole.ended);
}

std::string describe(const Plan& plan, const Losses& losses) {
  std::string text = fmt::format("fault {} of pod {} at {} s, exit {}, handler {}, victims exit {}, leaders {}",
                                 static_cast<int>(plan.fault), plan.culprit, plan.fault_at, plan.exit_code,
                                 plan.handler.value_or(-1), plan.victims_exit, losses.seconds_per_leader_change);
  for (const SimulatedCluster::PodLosses& pod : losses.pods) {
    text += fmt::format(" |{}{}{}", pod.counters ? " no counters" : "", pod.stacks ? " no stacks" : "",
                        pod.output ? " no output" : "");
    if (pod.silent_after) text += fmt::format(" silent at {}", pod.silent_after->count());
    text += fmt::format(" delays {}/{}", pod.longest_report_delay, pod.longest_watch_delay);
  }
  return text;
}

class LossyHistories : public testing::TestWithParam<int> {};

TEST_P(LossyHistories, SayOnlyLessWhenEvidenceIsTakenAwayOrDelayed) {
  for (int i = 0; i < kLossyHistoriesInShard; ++i) {
    const unsigned seed = GetParam() * kLossyHistoriesInShard + i;
    std::mt19937 random(seed);
    const Plan plan(random);
    const Losses losses = some_losses(plan, random);
    SCOPED_TRACE(fmt::format("seed {}: {}", seed, describe(plan, losses)));

    const Told whole = LossyHistory(plan, seed, no_losses()).play();
    EXPECT_TRUE(whole.mistakes.empty()) << "with all evidence, " << whole.mistakes.front();
    expect_found(plan, whole);
    const Told lossy = LossyHistory(plan, seed, losses).play();
    EXPECT_TRUE(lossy.mistakes.empty()) << lossy.mistakes.front();
    expect_no_more(lossy, whole);
    if (HasFailure()) return;
  }
}

INSTANTIATE_TEST_SUITE_P(Seeded, LossyHistories, testing::Range(0, kLossyShards));

}  // namespace
}  // namespace whichrank::op
