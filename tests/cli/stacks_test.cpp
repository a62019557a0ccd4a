#include <fmt/core.h>

#include <filesystem>
#include <random>

#include "cli/render/stack_output.h"
#include "cli/run/run_folder.h"
#include "cli/run/stack_requests.h"
#include "lib/base/text.h"
#include "tests/cli/fake_cluster.h"
#include "tests/support/paths.h"

namespace whichrank::test {
namespace {

using testing::ContainsRegex;
using testing::HasSubstr;

RankActivity rank_in(const std::string& function, std::optional<int> number, int pid = 7) {
  const std::string frame = function + " (train.py:9)";
  return {.pid = pid,
          .rank = number,
          .stack = Stack{.place = frame, .doing = "sleeping"},
          .threads = {{"main thread", "sleeping", {frame}}}};
}

// Ranks of one kind are in one place. Their other threads differ by chance, and come in any order and by any name.
RankActivity rank_of_kind(int kind, int number, std::mt19937& random) {
  RankActivity rank = rank_in(kind == 1 ? "load" : "step", number, 100 + number);
  if (kind == 2) rank.stack->doing = "stopped";
  if (kind == 3) rank.stack->detail = "in thread saver";
  if (kind == 4) rank.stack = {.state = Stack::State::waiting, .place = rank.stack->place, .call = "barrier"};
  for (auto left = random() % 6; left > 0; --left) {
    rank.threads.push_back({fmt::format("thread {}", random() % 50),
                            random() % 4 == 0 ? "writing" : "",
                            {random() % 2 == 0 ? "waitSend" : "waitRecv", "run"}});
  }
  return rank;
}

using ThreadsByRank = std::map<int, std::multiset<std::pair<std::string, std::vector<std::string>>>>;

void add_shown_threads(ThreadsByRank& shown, const cli::StackGroup& group) {
  for (const cli::StackGroup::Threads& threads : group.threads) {
    for (const auto& process : threads.only_in.empty() ? group.processes : threads.only_in) {
      for (int i = 0; i < threads.count; ++i) shown[process.rank.value_or(-1)].emplace(threads.doing, threads.frames);
    }
  }
}

TEST(StackGroups, HoldEachRankOnceWithAllItsThreadsAndNameEachPodThatGaveNone) {
  for (unsigned seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    std::vector<cli::StackAnswer> answers;
    std::map<int, std::vector<int>> ranks_by_kind;
    ThreadsByRank threads;
    std::vector<std::string> silent_pods;
    for (int pod = static_cast<int>(random() % 8); pod >= 0; --pod) {
      cli::StackAnswer& answer = answers.emplace_back(cli::StackAnswer{{.pod = fmt::format("llm-{}", pod)}, {}});
      if (random() % 4 == 0) {
        answer.activity = Error{"no route"};
        silent_pods.push_back(answer.origin.pod);
      }
      for (int number = 4 * pod + 3; answer.activity && number >= 4 * pod; --number) {
        const int kind = static_cast<int>(random() % 5);
        for (const ThreadStack& thread :
             answer.activity->ranks.emplace_back(rank_of_kind(kind, number, random)).threads)
          threads[number].emplace(thread.doing, thread.frames);
        ranks_by_kind[kind].insert(ranks_by_kind[kind].begin(), number);
      }
    }
    std::multiset<std::vector<int>> expected;
    for (const auto& [kind, ranks] : ranks_by_kind) expected.insert(ranks);

    const cli::JobStacks stacks = cli::group_stacks(answers);
    std::multiset<std::vector<int>> grouped;
    ThreadsByRank shown;
    for (const cli::StackGroup& group : stacks.groups) {
      std::vector<int> ranks;
      for (const cli::StackGroup::Process& process : group.processes) {
        ranks.push_back(process.rank.value_or(-1));
        EXPECT_EQ(process.origin.pod, fmt::format("llm-{}", ranks.back() / 4));
      }
      grouped.insert(ranks);
      add_shown_threads(shown, group);
      EXPECT_THAT(group.threads.at(0).names, testing::ElementsAre("main thread"));
    }
    EXPECT_EQ(grouped, expected);
    EXPECT_EQ(shown, threads);
    EXPECT_TRUE(std::ranges::is_sorted(stacks.groups, {}, [](const auto& group) { return group.processes.size(); }));
    EXPECT_EQ(stacks.unanswered.size(), silent_pods.size());
    for (const std::string& pod : silent_pods) EXPECT_THAT(to_text(stacks), HasSubstr("\n  pod " + pod + "\n"));
  }
}

TEST(StackGroups, SayWhichRanksHaveAThreadThatOthersLack) {
  Activity job{.ranks = {rank_in("step", 0), rank_in("step", 1), rank_in("step", 2)}};
  job.ranks[1].threads.push_back({"thread saver", "writing a file", {"save"}});
  const cli::JobStacks stacks = cli::group_stacks({{{}, job}});
  EXPECT_EQ(to_text(stacks),
            "ranks 0-2: in step (train.py:9), sleeping\n  main thread: sleeping\n      step (train.py:9)\n"
            "  thread saver, only in rank 1: writing a file\n      save\n");
  EXPECT_EQ(to_json(stacks)["groups"][0]["threads"][1]["only_in"][0]["rank"], 1);
}

TEST(StackGroups, NumberRanksByTheirCommunicatorWhereTheEnvironmentCannot) {
  Activity spawned{.ranks = {rank_in("load", 0, 11), rank_in("step", 0, 12), rank_in("step", 0, 13)}};
  EXPECT_THAT(to_text(cli::group_stacks({{{}, spawned}})), HasSubstr("2 unnumbered ranks (pid 12; pid 13): in step"));

  for (int i = 0; i < 3; ++i) spawned.ranks[i].communicators = {{.id = 5, .rank = 2 - i, .size = 4}};
  EXPECT_THAT(to_text(cli::group_stacks({{{}, spawned}})),
              ContainsRegex("^rank 2 .pid 11.: in load.*\nranks 0, 1: in step.*has 1 rank that no answer shows"));
}

class StacksInCluster : public FakeCluster {
 protected:
  void add_pod(int index, const std::string& sidecar_args = "[]") const {
    add("pods", with(pod(index), "spec: {initContainers: [{name: whichrank-sidecar, args: " + sidecar_args + "}]}"));
  }

  void answer_with(int index, const RankActivity& rank) const {
    cluster_.write(fmt::format("exec/llm-{}", index), dump_json(to_json(Activity{.ranks = {rank}})));
  }
};

TEST_F(StacksInCluster, AsksEachSidecarWithItsOwnFlagsAndGroupsTheRanks) {
  for (int i = 0; i < 4; ++i) {
    add_pod(i, i == 0 ? "[--injected, --counters=/c, --no-quotes]" : "[--counters, /d]");
    answer_with(i, rank_in(i == 1 ? "load\x1b[2J\nrank 9" : "step", i));
  }
  const Outcome outcome = run("whichrank stacks job/llm -n team");
  EXPECT_EQ(outcome.status, 0);
  EXPECT_EQ(outcome.out,
            "rank 1 (pid 7, pod llm-1, node gpu-1): in load rank 9 (train.py:9), sleeping\n"
            "  main thread: sleeping\n      load rank 9 (train.py:9)\n\n"
            "ranks 0, 2, 3: in step (train.py:9), sleeping\n"
            "  main thread: sleeping\n      step (train.py:9)\n");
  const std::string calls = run(R"(cat "$FAKE_CLUSTER/calls")").out;
  const std::string command = "[-c][whichrank-sidecar][--namespace=team][--][whichrank-sidecar][--print-stacks]";
  EXPECT_THAT(calls, HasSubstr("[exec][llm-0]" + command + "[--counters=/c][--no-quotes]\n"));
  EXPECT_THAT(calls, HasSubstr("[exec][llm-1]" + command + "[--counters=/d]\n"));

  EXPECT_EQ(json("stacks job/llm"), with(json("stacks job/llm"), "{schema: 1, unanswered: [], notes: []}"));
  EXPECT_EQ(json("stacks job/llm")["groups"][1]["ranks"], "0, 2, 3");
}

TEST_F(StacksInCluster, NamesEachPodThatGaveNoAnswerAndFailsIfNoneDid) {
  for (int i = 0; i < 4; ++i) add_pod(i);
  add("pods", pod(4));
  add("pods", with(pod(5), "status: {phase: Pending}"));
  cluster_.write("exec/llm-0", "[junk");
  refuse("exec/llm-1");
  refuse("exec/llm-2", "error: unable to upgrade connection");
  // What a sidecar says of a flag that it does not know.
  refuse("exec/llm-3",
         run("whichrank-sidecar --print-stack 2>&1 | sed 's/$/s/'").out + "command terminated with exit code 2");
  const Outcome outcome = run("whichrank stacks job/llm");
  EXPECT_EQ(outcome.status, 2);
  EXPECT_THAT(outcome.err, HasSubstr("no rank's stacks could be read"));
  int index = 0;
  for (const char* reason :
       {"cannot be read", "right to exec", "unable to upgrade", "too old", "no whichrank sidecar", "Pending"})
    EXPECT_THAT(outcome.out, ContainsRegex(fmt::format("No answer: [^\n]*{}[^\n]*\n  pod llm-{},", reason, index++)));

  answer_with(0, rank_in("step", 0));
  EXPECT_EQ(run("whichrank stacks job/llm").status, 0);
  EXPECT_EQ(json("stacks job/llm")["unanswered"].size(), 5);
  expect_refusal("stacks job/other", "has no pods");
  expect_refusal("stacks .", "is neither the folder");
}

class StacksOfRun : public testing::Test {
 protected:
  // `start RANKS [FLAG...]` runs those ranks, of which rank 1 is the odd one.
  Outcome run(const std::string& script) const {
    return shell("cd " + folder_.path() + "; export CULPRIT=1 job=" + source_path("tests/cli/threaded_rank.py") + R"sh(
      trap 'kill $(jobs -p); wait' EXIT
      eventually() { for _ in {1..600}; do "$@" >/dev/null && return; sleep 0.1; done; exit 9; }
      start() {
        whichrank run --preflight=off "${@:2}" -- bash -c 'trap "kill \$(jobs -p)" TERM; echo $WHICHRANK_COUNTERS >private
          for r in $0; do RANK=$r /usr/bin/python3 $job & done; wait' "$1" &
        for r in $1; do eventually test -e ready.$r; done
      }
      )sh" + script);
  }

  Scratch folder_;
};

TEST_F(StacksOfRun, ShowsEveryThreadOfOneNodesRanks) {
  const Outcome outcome = run(R"sh(
    start '0 1 2 3'; eventually test -e "$(<private)/ranks.json"
    whichrank stacks "$(<private)" && ls -A "$(<private)/stacks" | wc -l)sh");
  EXPECT_EQ(outcome.status, 0) << outcome.err;
  EXPECT_THAT(outcome.out, ContainsRegex("^rank 1 .pid [0-9]+.: in load_batch .threaded_rank.py:[0-9]+.[^\n]*a pipe"));
  EXPECT_THAT(outcome.out, ContainsRegex("\nranks 0, 2, 3: in await_[^\n]*\n  main thread.*await_peers"));
  EXPECT_THAT(outcome.out, ContainsRegex("\n  3 x thread pool-[0-2]; [^\n]*\n(      [^\n]*\n)*      await_work"));
  EXPECT_THAT(outcome.out, testing::EndsWith("\n0\n"));
}

TEST_F(StacksOfRun, JoinsTheMembersOfASharedFolderAndNamesOneThatHasEnded) {
  const Outcome outcome = run(R"sh(
    mkdir f; echo '{"run": "an earlier one", "sequence": 9}' >f/old.1.member; touch -d yesterday f/old.1.member
    have_joined() { [ "$(cat f/*.member | jq -r '.run // ""' | grep -c "^$(hostname)")" = $1 ]; }
    start '0 1' --folder f; start '2 3' --folder f; eventually have_joined 2
    whichrank run --preflight=off --folder f -- sh -c 'until [ -e end ]; do sleep 0.1; done' &
    eventually have_joined 3; touch end; eventually grep -q exit_code f/*.member
    whichrank stacks f -o json | jq -c '[.groups[] | .ranks, ([.processes[].member] | unique | length)], [.unanswered[].reason]'
    ls -A f/stacks)sh");
  EXPECT_EQ(outcome.out, "[\"1\",1,\"0, 2, 3\",2]\n[\"its command has ended\"]\n") << outcome.err;
}

class StackRequests : public testing::Test {
 protected:
  void report(const std::string& member) {
    const Json json = {{"run", "r"}, {"sequence", ++sequence_}};
    EXPECT_TRUE(cli::replace_file(folder_.path() + "/" + member + ".member", "new", dump_json(json)));
  }

  std::string shown(const cli::StackPatience& patience) const {
    const auto answers = cli::ask_members_for_stacks(folder_.path(), {}, patience);
    return answers ? to_text(cli::group_stacks(*answers)) : answers.error().message;
  }

  Scratch folder_;
  int sequence_ = 0;
};

TEST_F(StackRequests, GiveUpOnAMemberThatIsSilentOrSlow) {
  report("a.1");
  EXPECT_THAT(shown({}), HasSubstr("too old"));
  std::filesystem::create_directory(folder_.path() + "/stacks");
  EXPECT_THAT(shown({.silence = 0.2s, .answer = 1h}), ContainsRegex("not reported for 0.2 s.*member a.1"));
  EXPECT_THAT(shown({.silence = 1h, .answer = 0.2s}), ContainsRegex("not answer within 0.2 s.*member a.1"));
}

TEST_F(StackRequests, AreAnsweredOnceAndNeverIfLeftToAnEarlierRun) {
  const std::string abandoned = folder_.path() + "/stacks/abandoned";
  std::filesystem::create_directories(abandoned);
  std::atomic<int> readings = 0;
  report("a.1");
  const cli::StackAnswerer answerer(folder_.path(), "a.1", [&](const std::stop_token&) -> Result<Activity> {
    return Activity{.ranks = {rank_in(fmt::format("reading{}", ++readings), 0)}};
  });
  const cli::StackPatience patient{.silence = 1h, .answer = 1min};
  EXPECT_THAT(shown(patient), HasSubstr("in reading1"));
  EXPECT_TRUE(std::filesystem::is_empty(abandoned));

  std::filesystem::last_write_time(abandoned, std::filesystem::last_write_time(abandoned) - 1h);
  EXPECT_THAT(shown(patient), HasSubstr("in reading2"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path() + "/stacks"));
}

}  // namespace
}  // namespace whichrank::test
