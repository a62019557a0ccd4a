#include "tests/lib/jobs/generated_pods.h"
#include "tests/operator/job.h"

namespace whichrank::op {
namespace {

using jobs::PodMaker;

const std::string kTraceback = "Traceback (most recent call last):\n  File \"train.py\", line 9, in <module>\n";
const std::string kOwnError = kTraceback + "ValueError: bad rate";
const std::string kLostPeer =
    kTraceback + "RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4321";

// A gang of two pods, seen through the objects that its controller and the kubelets write.
class Rollout : public Job {
 protected:
  void begin(unsigned seed, const char* kind) {
    make_ = PodMaker(seed);
    kind_ = kind;
    diagnosis = Json();
    now.wall = jobs::at_second(0);
    start_replica();
    for (const int slot : {0, 1}) create(slot);
    after(40);
  }

  int second() const { return static_cast<int>((now.wall - jobs::at_second(0)) / 1s); }
  void pause(int least, int most) { after(make_.between(least * 5, most * 5) / 5.0); }
  void show(int slot) { tracker->pod_changed(jobs::pod_of(pods_.at(slot)), now); }

  void create(int slot) {
    const std::string index = std::to_string(slot);
    Json& object = pods_.at(slot) = make_.running(kind_, "gang-" + index);
    Json& metadata = object["metadata"];
    metadata["uid"] = "uid-" + std::to_string(++created_);
    metadata["creationTimestamp"] = jobs::stamp_of(second());
    metadata["labels"]["apps.kubernetes.io/pod-index"] = index;
    if (kind_ == jobs::kLwsLeader) metadata["labels"]["leaderworkerset.sigs.k8s.io/worker-index"] = index;
    const Json up = {{"running", {{"startedAt", jobs::stamp_of(second())}}}};
    PodMaker::main_of(object)["state"] = up;
    object["status"]["initContainerStatuses"].push_back({{"name", "whichrank-sidecar"}, {"state", up}});
    show(slot);
    outputs_.at(slot).emplace();
  }

  void crash(int slot) {
    make_.end_main(pods_.at(slot), PodMaker::end(1, "Error", second()), second());
    show(slot);
  }

  void print(int slot, const std::string& text) {
    Output& output = outputs_.at(slot).value();  // NOLINT(bugprone-unchecked-optional-access)
    for (const std::string& line : split(text, '\n'))
      output.digester.feed(output.stream, format_time(now.wall, true) + " stdout F " + line + "\n");
  }

  // Both sidecars report each second. While the gang works, each pod prints a step too.
  void run(int seconds, bool works) {
    for (int i = 0; i < seconds; ++i) {
      if (works) printed_at = now.steady;
      steps += works ? 1 : 0;
      for (const int slot : {0, 1}) {
        if (works) print(slot, "step " + std::to_string(steps) + " loss 0.5");
        const Digest digest =
            outputs_.at(slot).value().digester.digest();  // NOLINT(bugprone-unchecked-optional-access)
        SidecarReport report{.digest = digest, .hash = stable_hash(dump_json(to_json(digest)))};
        if (digest.last_progress_at) report.progress = {.moves = steps, .printed_at = printed_at};
        tracker->on_report(pods_.at(slot)["metadata"]["uid"], report, now);
      }
      after(1);
    }
  }

  void replace(int slot) {
    stop(slot, make_.maybe());
    pause(0, 3);
    finish_stopping(slot);
    create(slot);
  }

  // The new leader has never seen the pods that were deleted.
  void change_leader() {
    start_replica();
    for (const int slot : {0, 1}) show(slot);
  }

  void stop(int slot, bool by_drain = false) {
    PodMaker::remove(pods_.at(slot), second(), by_drain);
    show(slot);
  }

  void finish_stopping(int slot) {
    Json& object = pods_.at(slot);
    PodMaker::main_of(object)["state"] = {{"terminated", PodMaker::end(143, "Error", second())}};
    object["status"]["phase"] = "Failed";
    object["status"].erase("initContainerStatuses");
    show(slot);
    tracker->pod_deleted(object["metadata"]["uid"], now);
  }

  // The other pod loses its peer and fails, before or after the deleted one is gone.
  void take_away(int slot, bool by_drain) {
    stop(slot, by_drain);
    pause(0, 3);
    const bool fails_first = make_.maybe();
    if (fails_first) crash(1 - slot);
    pause(0, 25);
    finish_stopping(slot);
    if (!fails_first) crash(1 - slot);
  }

  // As a LeaderWorkerSet does whenever a container of a group restarts.
  void remake_group() {
    for (const int slot : {0, 1}) stop(slot);
    pause(1, 20);
    for (const int slot : {0, 1}) finish_stopping(slot);
    pause(1, 3);
    for (const int slot : {0, 1}) create(slot);
  }

  static constexpr unsigned kSeeds = 30;
  PodMaker make_{0};

 private:
  struct Output {
    diagnosis::Digester digester{catalogue(), ""};
    std::size_t stream = digester.open("main/0.log");
  };

  std::array<std::optional<Output>, 2> outputs_;
  std::string kind_;
  std::array<Json, 2> pods_;
  int created_ = 0;
};

TEST_F(Rollout, OfAStatefulGangGivesNoVerdictButALaterCrashDoes) {
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    begin(seed, jobs::kStatefulGang);
    const bool by_drain = make_.maybe();
    for (const int slot : {1, 0}) {
      take_away(slot, by_drain);
      pause(0, 2);
      create(slot);
      pause(1, 40);
    }
    after(150);
    ASSERT_TRUE(diagnosis.is_null()) << "seed " << seed << ": " << diagnosis;
    crash(make_.between(0, 1));
    after(40);
    ASSERT_FALSE(diagnosis.is_null()) << "seed " << seed;
  }
}

TEST_F(Rollout, ExcusesAProgramsOwnErrorOnlyUntilTheGangIsBackAtWork) {
  for (unsigned seed = 1; seed <= 2 * kSeeds; ++seed) {
    begin(seed, jobs::kStatefulGang);
    run(5, true);
    const bool is_back = make_.maybe();
    replace(1);
    if (make_.maybe()) {
      run(make_.between(0, 8), is_back);
      replace(0);
    }
    run(make_.between(8, 40), is_back);
    const bool is_own = make_.maybe();
    const int first = make_.between(0, 1);
    print(first, is_own ? kOwnError : kLostPeer);
    crash(first);
    if (make_.maybe()) {
      run(1, false);
      print(1 - first, kLostPeer);
      crash(1 - first);
    }
    run(30, false);
    EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), is_back && is_own ? "ApplicationError" : "")
        << "seed " << seed;
  }
}

TEST_F(Rollout, ThatANewLeaderDidNotSeeExcusesOnlyTheLossOfAPeer) {
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    begin(seed, jobs::kStatefulGang);
    replace(1);
    run(make_.between(1, 20), false);
    change_leader();
    run(make_.between(1, 20), false);
    const bool is_own = make_.maybe();
    print(0, is_own ? kOwnError : kLostPeer);
    crash(0);
    run(40, false);
    EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), is_own ? "ApplicationError" : "") << "seed " << seed;
  }
}

TEST_F(Rollout, IsNotInferredByANewLeaderOfPodsThatCameTogether) {
  begin(1, jobs::kStatefulGang);
  change_leader();
  print(0, kLostPeer);
  crash(0);
  run(40, false);
  EXPECT_EQ(json_string(diagnosis, {"status", "reason"}), "PeerLost");
}

TEST_F(Rollout, ThatScalesAGangDownGivesNoVerdict) {
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    begin(seed, jobs::kStatefulGang);
    take_away(1, false);
    after(150);
    ASSERT_TRUE(diagnosis.is_null()) << "seed " << seed << ": " << diagnosis;
  }
}

TEST_F(Rollout, OfALeaderWorkerSetGivesNoVerdictUnlessTheNewGroupCrashes) {
  for (unsigned seed = 1; seed <= kSeeds; ++seed) {
    begin(seed, jobs::kLwsLeader);
    if (make_.maybe()) {
      const int drained = make_.between(0, 1);
      stop(drained, true);
      pause(0, 2);
      if (make_.maybe()) crash(1 - drained);
    }
    remake_group();
    pause(20, 60);
    ASSERT_TRUE(diagnosis.is_null()) << "seed " << seed << ": " << diagnosis;
    crash(1);
    pause(0, 2);
    remake_group();
    after(40);
    ASSERT_FALSE(diagnosis.is_null()) << "seed " << seed;
  }
}

}  // namespace
}  // namespace whichrank::op
