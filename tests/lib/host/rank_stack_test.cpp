#include "lib/host/ranks/rank_stack.h"

#include <gmock/gmock.h>

#include <deque>
#include <random>

#include "lib/host/ranks/frames.h"
#include "lib/host/ranks/py_spy.h"
#include "lib/host/ranks/thread_list.h"
#include "lib/host/ranks/users_code.h"

namespace whichrank::host {
namespace {

using Kind = KernelState::Kind;
using State = Stack::State;
using Wait = Stack::Wait;
using ::testing::HasSubstr;

constexpr unsigned kSeeds = 100;

Frame users(std::string function, int line, const std::string& file = "train.py") {
  return {std::move(function), "/work/" + file, line};
}
Frame standard(std::string function, const std::string& file) {
  return {std::move(function), "/usr/lib/python3.12/" + file, 100};
}
Frame package(std::string function, const std::string& file) {
  return {std::move(function), "/venv/lib/python3.12/site-packages/" + file, 200};
}
Frames operator+(Frames inner, const Frames& outer) {
  inner.insert(inner.end(), outer.begin(), outer.end());
  return inner;
}

const Frames kStep{users("step", 9), users("<module>", 30)};
const Frames kLoad{users("load", 41, "data.py")};
const Frames kStarted{standard("run", "threading.py"), standard("_bootstrap", "threading.py")};
const Frames kWorker = Frames{standard("_worker", "concurrent/futures/thread.py")} + kStarted;
const Frames kInPool = Frames{standard("run", "concurrent/futures/thread.py")} + kWorker;
const Frames kForked = Frames{standard("_bootstrap", "multiprocessing/process.py")} + kStep;
const Frames kQueueGet{standard("wait", "threading.py"), standard("get", "queue.py")};
const Frames kResult{standard("wait", "threading.py"), standard("result", "concurrent/futures/_base.py")};
const Frames kBackward{package("_engine_run_backward", "torch/autograd/graph.py"),
                       package("backward", "torch/_tensor.py")};
const Frames kBarrier{package("barrier", "torch/distributed/distributed_c10d.py")};
const Frames kLoop{standard("select", "selectors.py"), standard("_run_once", "asyncio/base_events.py"),
                   standard("run_forever", "asyncio/base_events.py"), standard("run", "asyncio/runners.py")};
const Frames kNextBatch = kQueueGet + Frames{package("_try_get_data", "torch/utils/data/dataloader.py"),
                                             package("_next_data", "torch/utils/data/dataloader.py")};
const Frames kLoaderWorker = Frames{package("_worker_loop", "torch/utils/data/_utils/worker.py")} + kForked;
const Frames kFetch = Frames{package("fetch", "torch/utils/data/_utils/fetch.py")} + kLoaderWorker;

Thread parked(Frames frames) { return {.frames = std::move(frames), .kernel = {Kind::locked}, .is_asleep = true}; }
Thread reading(Frames frames) {
  return {.frames = std::move(frames), .kernel = {Kind::busy, "reading a file"}, .is_asleep = true};
}
Thread sleeping(Frames frames) {
  return {.frames = std::move(frames), .kernel = {Kind::timer, "sleeping"}, .is_asleep = true};
}
Thread running(Frames frames, bool holds_gil = true) { return {.holds_gil = holds_gil, .frames = std::move(frames)}; }
Thread waking(Frames frames, Kind kind) { return {.frames = std::move(frames), .kernel = {kind}, .wakes = 15}; }
Thread dormant(Thread thread) {
  thread.is_dormant = true;
  return thread;
}
Thread just_started(Thread thread) {
  thread.is_new = true;
  return thread;
}
Thread autograds(Thread thread) {
  thread.is_autograds = true;
  return thread;
}

Frames native(const std::vector<std::pair<std::string, std::string>>& functions_and_modules) {
  Frames frames;
  for (const auto& [function, module] : functions_and_modules)
    frames.push_back({.function = function, .module = module});
  return frames;
}
const std::string kLibc = "/usr/lib/libc.so.6";
const std::string kTorch = "/venv/lib/python3.12/site-packages/torch/lib/libtorch_cpu.so";
const Frames kInDriver =
    native({{"", "/usr/lib/libcuda.so.580.65"}, {"cudaStreamSynchronize", "/cuda/libcudart.so.12"}});

// A rank whose threads pass through a dump, in the manner of some release of py-spy on some release of Python.
class FakeRank : public ProcessSource {
 public:
  // The first thread is the main one. Each seed adds other bystanders, in another order.
  explicit FakeRank(std::vector<Thread> threads, unsigned seed = 0) : random_(seed) {
    if (seed > 0) add_bystanders(threads);
    process = dumped(std::move(threads));
  }

  SeenProcess& add_child(std::vector<Thread> threads) {
    SeenProcess child = dumped(std::move(threads));
    child.info.parent = process.info.pid;
    drop_parents_frames(child.threads.front().frames);
    return random_() % 2 == 0 ? children_.emplace_front(std::move(child)) : children_.emplace_back(std::move(child));
  }

  Stack glance() { return describe_rank(process, std::nullopt, *this); }
  Stack stuck() { return describe_rank(process, glance().key, *this); }

  std::vector<const SeenProcess*> children_of(const SeenProcess& parent) override {
    std::vector<const SeenProcess*> found;
    for (const SeenProcess& child : children_) {
      if (child.info.parent == parent.info.pid) found.push_back(&child);
    }
    return found;
  }

  Inspection inspect(const SeenProcess& seen, const std::vector<const Thread*>& threads, bool with_tasks) override {
    ++inspections;
    Inspection found{.tasks = with_tasks ? tasks : std::vector<AsyncTask>()};
    for (AsyncTask& task : found.tasks) mark_users_frames(task.frames, false);
    for (const Thread* thread : threads) {
      const auto frames = natives.find(thread->tid - seen.info.pid);
      if (frames != natives.end()) mark_users_native_frames(found.native[thread->tid] = frames->second);
    }
    return found;
  }

  SeenProcess process;
  std::map<int, Frames> natives;  // by the thread's index
  std::vector<AsyncTask> tasks;
  int inspections = 0;

 private:
  void add_bystanders(std::vector<Thread>& threads) {
    const int line = static_cast<int>(random_() % 50) + 1;
    for (const Thread& thread :
         {parked(kWorker),
          parked(Frames{standard("wait", "threading.py"), package("run", "tqdm/_monitor.py")} + kStarted),
          reading(Frames{package("read_message", "wandb/sdk/client.py")} + kStarted),
          parked(kQueueGet + Frames{users("upload_logs", 70)} + kStarted),
          sleeping(Frames{users("heartbeat", 80)} + kStarted),
          dormant(reading(Frames{users("read_commands", 85)} + kStarted)),
          dormant(reading(Frames{users("upload", 86)} + kInPool)),
          parked(Frames{standard("accept", "socket.py"), users("serve_metrics", 90)} + kStarted),
          running(Frames{users("tokenise", line)} + kStarted, random_() % 2 == 0)}) {
      if (random_() % 2 == 0) threads.push_back(thread);
    }
    std::shuffle(threads.begin() + 1, threads.end(), random_);
  }

  SeenProcess dumped(std::vector<Thread> threads) {
    const int pid = next_pid_ += 100;
    const bool has_names = random_() % 2 == 0;
    const bool has_tids = random_() % 2 == 0;
    const std::string prefix = random_() % 2 == 0 ? "" : "Outer.<locals>.Class.";
    Json dump = Json::array();
    for (int i = static_cast<int>(threads.size()) - 1; i >= 0; --i) {
      Json& entry =
          dump.emplace_back(Json{{"thread_id", i}, {"owns_gil", threads[i].holds_gil}, {"frames", Json::array()}});
      if (has_names) entry["thread_name"] = i == 0 ? "MainThread" : "helper";
      if (has_tids) entry["os_thread_id"] = pid + i;
      for (const Frame& frame : threads[i].frames) {
        const std::string name = frame.function == "<module>" ? frame.function : prefix + frame.function;
        entry["frames"].push_back({{"name", name}, {"filename", frame.file}, {"line", frame.line}});
      }
    }
    SeenProcess seen{.info = {.pid = pid, .inner_pid = pid, .is_python = true},
                     .threads = python_threads_in(dump, pid)};
    for (Thread& thread : seen.threads) {
      Thread whole = threads.at(thread.id);
      whole.tid = pid + static_cast<int>(thread.id);
      whole.name = thread.name;
      whole.is_main = thread.is_main;
      whole.frames = thread.frames;
      thread = whole;
    }
    return seen;
  }

  std::mt19937 random_;
  int next_pid_ = 0;
  std::deque<SeenProcess> children_;
};

// With any bystanders and in any form of dump, the rank is blocked in kLoad, and its key is the same.
void expect_blocked_in_load(const std::vector<Thread>& threads, const std::vector<Thread>& children = {}) {
  std::string key;
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    FakeRank rank(threads, seed);
    for (const Thread& child : children) rank.add_child({child});
    const Stack stack = rank.glance();
    if (seed == 0) key = stack.key;
    ASSERT_EQ(std::tie(stack.place, stack.doing, stack.state, stack.wait, stack.holds_gil, stack.key),
              std::tuple("load (data.py:41)", "reading a file", State::busy, Wait::blocked, false, key))
        << "seed " << seed;
  }
}

TEST(RankStack, ABusyNeighbourIsNotTheBlockedThread) { expect_blocked_in_load({reading(kLoad + kStep)}); }

TEST(RankStack, FollowsAQueueToItsProducer) {
  expect_blocked_in_load({parked(kQueueGet + kStep), reading(kLoad + kStarted)});
}

TEST(RankStack, FollowsAFutureToThePoolsBlockedThread) {
  expect_blocked_in_load({parked(kResult + kStep), reading(kLoad + kInPool),
                          running(Frames{users("decode", 5)} + kInPool),
                          reading(Frames{users("listen", 3)} + kStarted)});
}

TEST(RankStack, FollowsAProducerThatWaitsForAPoolOfProcesses) {
  const Frames worker = Frames{standard("_process_worker", "concurrent/futures/process.py")} + kForked;
  expect_blocked_in_load(
      {parked(kQueueGet + kStep), parked(kResult + Frames{users("prefetch", 20)} + kStarted)},
      {reading(Frames{standard("get", "multiprocessing/queues.py")} + worker), reading(kLoad + worker)});
}

TEST(RankStack, FollowsBackwardToAHookWhicheverThreadCalledNccl) {
  for (const int caller : {0, 1}) {
    std::vector threads{parked(kBackward + kStep), autograds(reading(kLoad))};
    threads[caller].is_caller = true;
    expect_blocked_in_load(threads);
    EXPECT_EQ(FakeRank(threads).glance().detail, "in autograd's thread, while step (train.py:9) waits");
  }
}

TEST(RankStack, FollowsALoaderToTheWorkerThatIsBlocked) {
  const Thread spare = parked(Frames{standard("get", "multiprocessing/queues.py")} + kLoaderWorker);
  expect_blocked_in_load({parked(kNextBatch + kStep)},
                         {spare, running(Frames{users("decode", 5)} + kFetch), reading(kLoad + kFetch), spare});
}

TEST(RankStack, FollowsTheChildThatIsWaitedFor) {
  FakeRank rank({parked(Frames{standard("_try_wait", "subprocess.py")} + kStep)});
  rank.add_child({reading(kLoad + kFetch)});
  SeenProcess& command = rank.add_child({sleeping({})});
  command.name = "rsync";
  rank.process.threads[0].kernel = {Kind::child, "waiting for a child process", command.info.inner_pid};
  const Stack stack = rank.stuck();
  EXPECT_EQ(std::tie(stack.place, stack.detail, stack.doing, stack.wait),
            std::tuple("step (train.py:9)", "running rsync", "waiting for a child process", Wait::blocked));
}

TEST(RankStack, AThreadThatCalledNcclLeadsUnlessItIsParked) {
  Thread engine = reading(kLoad + kStarted);
  engine.is_caller = true;
  expect_blocked_in_load({parked(kLoop + kStep), engine});
  Thread saver = parked(kWorker);
  saver.is_caller = true;
  expect_blocked_in_load({reading(kLoad + kStep), saver});
}

TEST(RankStack, ARankThatWaitsForItsPeersIsNeverFollowedToABystander) {
  const Thread bystander = reading(kLoad + kStarted);
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const Stack in_barrier = FakeRank({waking(kBarrier + kStep, Kind::timer), bystander}, seed).glance();
    ASSERT_EQ(std::tie(in_barrier.state, in_barrier.call, in_barrier.place),
              std::tuple(State::waiting, "barrier", "step (train.py:9)"))
        << seed;
    for (const Thread& main : {parked(kStep), running(kStep, false), parked(kBackward + kStep)}) {
      const Stack stack = FakeRank({main, bystander}, seed).glance();
      ASSERT_EQ(std::tie(stack.state, stack.place), std::tuple(State::unknown, "step (train.py:9)")) << seed;
    }
  }
}

TEST(RankStack, ACheckpointsThreadMayWaitForItsPeers) {
  const Frames saving = Frames{package("save", "torch/distributed/checkpoint/state_dict_saver.py")} + kInPool;
  const Stack stack = FakeRank({parked(kResult + kStep), parked(kBarrier + saving)}).glance();
  EXPECT_EQ(std::tie(stack.state, stack.work, stack.place),
            std::tuple(State::waiting, Stack::Work::checkpoint, "step (train.py:9)"));
}

TEST(RankStack, AQueueThatAWorkingThreadMayFillIsNotBlocked) {
  EXPECT_EQ(FakeRank({parked(kQueueGet + kStep), running(kLoad + kStarted)}).glance().wait, Wait::none);
  EXPECT_EQ(FakeRank({parked(kQueueGet + kStep), sleeping(kLoad + kStarted)}).glance().wait, Wait::blocked);
}

TEST(RankStack, AThreadThatHasSleptFromItsStartIsNotTheOneThatIsAwaited) {
  const Frames join = Frames{standard("join", "threading.py")} + kStep;
  const std::tuple<std::vector<Thread>, std::string, Wait> cases[] = {
      {{parked(kQueueGet + kStep), parked(kLoad + kStarted)}, "load (data.py:41)", Wait::blocked},
      {{parked(kResult + kStep), running(kLoad + kInPool)}, "load (data.py:41)", Wait::none},
      {{parked(join), just_started(sleeping(kLoad + kStarted))}, "load (data.py:41)", Wait::timer},
      {{parked(kQueueGet + kStep), just_started(sleeping(kLoad + kStarted))}, "step (train.py:9)", Wait::none}};
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    for (const auto& [threads, place, wait] : cases) {
      const Stack stack = FakeRank(threads, seed).glance();
      ASSERT_EQ(std::tie(stack.place, stack.wait), std::tie(place, wait)) << seed;
    }
    FakeRank own_lock({parked(kStep)}, seed);
    own_lock.natives[0] = native({{"PyThread_acquire_lock_timed", "/usr/bin/python3"}});
    ASSERT_EQ(own_lock.stuck().place, "step (train.py:9)") << seed;
  }
  EXPECT_EQ(FakeRank({parked(join), dormant(reading(kLoad + kStarted))}).glance().place, "load (data.py:41)");
}

TEST(RankStack, ACommandIsFollowedHoweverSubprocessWaitsForIt) {
  const Frames run = Frames{standard("communicate", "subprocess.py")} + kStep;
  for (const Thread& main : {waking(Frames{standard("_wait", "subprocess.py")} + run, Kind::timer),
                             parked(Frames{standard("select", "selectors.py")} + run)}) {
    for (const bool hangs : {true, false}) {
      FakeRank rank({main});
      const Frames script{{"<module>", "<string>", 1}};
      rank.add_child({hangs ? reading(script) : running(script)});
      const Stack stack = rank.glance();
      EXPECT_EQ(std::tie(stack.detail, stack.wait),
                std::tuple("in a child process", hangs ? Wait::blocked : Wait::none));
    }
  }
}

TEST(RankStack, TheGilsHolderIsBlamedOnlyIfItStarvesAnother) {
  Thread holder = running(kLoad + kStarted);
  const Thread wanting = waking(kStep, Kind::locked);
  const Stack starved = FakeRank({wanting, holder}).glance();
  EXPECT_EQ(std::tie(starved.place, starved.holds_gil), std::tuple("load (data.py:41)", true));
  EXPECT_TRUE(FakeRank({running(kStep), waking(kLoad + kStarted, Kind::locked)}).glance().holds_gil);
  EXPECT_FALSE(FakeRank({running(kStep), parked(kWorker)}).glance().holds_gil);
  holder.wakes = 7;  // it hands the GIL over
  const Stack sharing = FakeRank({wanting, holder}).glance();
  EXPECT_EQ(std::tie(sharing.place, sharing.holds_gil), std::tuple("step (train.py:9)", false));
}

TEST(RankStack, AnInstalledTrainerHasLinesAndFrameworksHaveNone) {
  const Frames inner{package("_call_impl", "torch/nn/modules/module.py"), package("fetch", "somelibrary/client.py")};
  const Frames trainer{package("forward", "transformers/modeling.py"), package("fit", "acme/trainer.py")};
  for (const Frame& entry : {Frame{"<module>", "/venv/bin/acme-train", 6}, Frame{"_run_code", "<frozen runpy>", 88}})
    EXPECT_EQ(FakeRank({reading(trainer + Frames{entry})}).glance().place, "fit (trainer.py:200)");
  const Stack launched = FakeRank({reading(trainer + kStep)}).glance();
  EXPECT_EQ(std::tie(launched.place, launched.detail),
            std::tuple("step (train.py:9)", "inside fit (acme/trainer.py:200)"));
  EXPECT_EQ(FakeRank({reading(Frames{inner[0]} + kStep)}).glance().detail, "");
  for (const std::string& file :
       {std::string("/tmp/torchinductor_root/qe/cqec44.py"), "/cache/qe/c" + std::string(51, 'q') + ".py"})
    EXPECT_EQ(FakeRank({reading(Frames{{"call", file, 225}} + kStep)}).glance().place, "step (train.py:9)") << file;
}

TEST(RankStack, NamesTheWork) {
  using Work = Stack::Work;
  const std::pair<Frames, Work> cases[] = {
      {{package("save", "torch/serialization.py")}, Work::checkpoint},
      {{package("_save_checkpoint", "transformers/trainer.py")}, Work::checkpoint},
      {{package("checkpoint", "torch/utils/checkpoint.py")}, Work::unknown},
      {{package("generate", "torch/_inductor/ir.py"), package("_compile", "torch/_dynamo/convert_frame.py")},
       Work::compile},
      {{package("_fn", "torch/_dynamo/eval_frame.py")}, Work::unknown},
      {{package("generate", "transformers/generation/utils.py")}, Work::generation},
      {{users("generate", 3), users("validate", 4)}, Work::evaluation},
      {{users("generate_batch", 3), package("_maybe_log_save_evaluate", "transformers/trainer.py")}, Work::unknown}};
  for (const auto& [frames, work] : cases)
    EXPECT_EQ(FakeRank({running(frames + kStep)}).glance().work, work) << frames[0].function;
}

TEST(RankStack, AnEventLoopIsIdleAndItsTaskHasTheLine) {
  std::vector<AsyncTask> tasks{{{users("main", 1), users("start", 2), users("launch", 3)}, true},
                               {{standard("sleep", "asyncio/tasks.py"), users("heartbeat", 4), users("keep", 5)}},
                               {{standard("get", "asyncio/queues.py"), users("drain", 6), users("flush", 7)}},
                               {{package("start", "aiohttp/web_protocol.py")}},
                               {{standard("wait", "asyncio/locks.py"), users("ask_judge", 24), users("reward", 25)}}};
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const bool trains = seed % 2 == 0;
    FakeRank rank({parked(kLoop + kStep), trains ? autograds(parked({})) : parked({})}, seed);
    std::shuffle(tasks.begin(), tasks.end(), std::mt19937(seed));
    rank.tasks = tasks;
    rank.tasks.push_back(
        {{standard("wait", "asyncio/locks.py"), users("recv", 8), users("serve", 9), users("start", 10)}});
    const Stack stack = rank.stuck();
    ASSERT_EQ(std::tie(stack.state, stack.is_training, stack.place, stack.detail, stack.key),
              std::tuple(State::idle, trains, "ask_judge (train.py:24)",
                         "in an asyncio task, while step (train.py:9) waits", rank.glance().key))
        << seed;
  }
}

TEST(RankStack, NativeFramesSayWhatAnUnknownWaitIsFor) {
  const std::tuple<Frames, State, Wait, std::string> cases[] = {
      {kInDriver, State::unknown, Wait::gpu, "inside cudaStreamSynchronize"},
      {native({{"___pthread_mutex_lock", kLibc}}), State::busy, Wait::blocked, "inside pthread_mutex_lock"},
      {native({{"pthread_mutex_lock", kLibc}, {"malloc", kTorch}}), State::unknown, Wait::blocked,
       "inside pthread_mutex_lock"},
      {native({{"pthread_cond_wait", kLibc}, {"c10d::Work::wait", kTorch}}), State::waiting, Wait::unknown, ""},
      {native({{"PMPI_Allreduce", "/usr/lib/libmpi.so.40"}}), State::waiting, Wait::unknown, ""},
      {native({{"decode", "/work/fast.so"}}), State::unknown, Wait::blocked, "inside decode (fast.so)"}};
  for (const auto& [frames, state, wait, detail] : cases) {
    FakeRank rank({parked(kStep)});
    rank.natives[0] = frames;
    const Stack stack = rank.stuck();
    EXPECT_EQ(std::tie(stack.state, stack.wait, stack.detail, stack.place, stack.is_inspected, stack.key),
              std::tuple(state, wait, detail, "step (train.py:9)", true, rank.glance().key));
  }
  EXPECT_FALSE(FakeRank({parked(kStep)}).stuck().is_inspected) << "its native frames could not be read";
}

TEST(RankStack, BackwardWaitsForTheGpuIfAutogradsThreadDoes) {
  for (const Thread& autograd : {running({}, false), parked({})}) {
    FakeRank rank({parked(kBackward + kStep), autograds(autograd)});
    rank.natives = {{0, native({{"pthread_cond_wait", kLibc}})}, {1, kInDriver}};
    const Stack stack = rank.stuck();
    EXPECT_EQ(std::tie(stack.wait, stack.place), std::tuple(Wait::gpu, "step (train.py:9)"));
  }
}

TEST(RankStack, ACppRankHasItsOwnLine) {
  FakeRank rank({parked({})});
  rank.natives[0] = {{"pthread_mutex_lock", "./nptl/pthread_mutex_lock.c", 48, kLibc},
                     {"lock", "/usr/include/c++/12/bits/std_mutex.h", 100, "/work/train"},
                     {"load_batch", "/work/train.cu", 23, "/work/train"}};
  const Stack stack = rank.stuck();
  EXPECT_EQ(std::tie(stack.place, stack.detail, stack.state),
            std::tuple("load_batch (train.cu:23)", "inside pthread_mutex_lock", State::busy));
}

TEST(RankStack, OnlyARankThatIsStillStuckAndNotInStateDIsInspected) {
  FakeRank rank({parked(kStep), parked({})});
  describe_rank(rank.process, "another key", rank);
  list_threads(rank.process, false, rank);
  rank.process.threads[1].kernel = {.kind = Kind::busy, .doing = "in uninterruptible I/O", .is_uninterruptible = true};
  const Stack stack = rank.stuck();
  list_threads(rank.process, true, rank);
  EXPECT_EQ(rank.inspections, 0);
  EXPECT_TRUE(stack.is_uninterruptible);
  EXPECT_EQ(stack.doing, "with a thread in uninterruptible I/O");
}

TEST(RankStack, TheJobsNamesAreMadePrintableAndQuotingCanBeOff) {
  FakeRank rank({parked(kResult + kStep), reading(Frames{users("load", 41, "data\x1b[2J.py")} + kInPool)});
  rank.process.threads[1].name = "saver\x1b[2J";
  Activity activity{.ranks = {{.stack = rank.glance(), .threads = list_threads(rank.process, false, rank)}}};
  EXPECT_EQ(activity.ranks[0].stack->place, "load (data.py:41)");
  EXPECT_EQ(activity.ranks[0].stack->detail, "in thread saver, while step (train.py:9) waits");
  EXPECT_EQ(activity.ranks[0].threads.at(1).name, "thread saver");
  remove_quotes(activity);
  EXPECT_THAT(dump_json(to_json(activity)), ::testing::Not(::testing::AnyOf(HasSubstr(".py"), HasSubstr("saver"))));
}

}  // namespace
}  // namespace whichrank::host
