#include "lib/host/ranks/frames.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kFramesOfServerLoop = 3;
constexpr std::size_t kLongestName = 60;

// A frame whose path has `file`, in `function` if that is given.
struct Place {
  std::string_view file;
  std::string_view function;
};

constexpr Place kLaunchers[] = {
    {"torch/distributed/run.py"}, {"torch/distributed/launcher/"}, {"torch/multiprocessing/spawn.py", "join"},
    {"accelerate/commands/"},     {"deepspeed/launcher/"},         {"multiprocessing/resource_tracker.py"}};

// As the innermost frame: a call that returns only when other ranks have made it too.
constexpr Place kWaitsForPeers[] = {{"torch/distributed/distributed_c10d.py"},
                                    {"torch/distributed/rendezvous.py"},
                                    {"torch/distributed/utils.py", "_verify_param_shape_across_processes"},
                                    {"torch/distributed/utils.py", "_sync_params_and_buffers"},
                                    {"torch/nn/parallel/distributed.py", "_distributed_broadcast_coalesced"},
                                    {"jax/_src/distributed.py", "initialize"}};
constexpr Place kLeaving[] = {{"torch/distributed/distributed_c10d.py", "destroy_process_group"}};
constexpr Place kWaitsForGpu[] = {
    {"torch/cuda/", "synchronize"}, {"torch/accelerator/", "synchronize"}, {"torch/cuda/graphs.py", "replay"}};
constexpr Place kBackward[] = {{"torch/autograd/", "_engine_run_backward"},
                               {"torch/autograd/__init__.py", "backward"},
                               {"torch/autograd/__init__.py", "grad"}};
// Collectives wait in native code, so a wait in one of these is the rank's own.
constexpr Place kWaitsForThread[] = {{"/threading.py"}, {"/queue.py"}};
constexpr Place kWaitsOnSocket[] = {{"/socket.py"}, {"/ssl.py"}, {"/selectors.py"}};

// Among the frames inside the user's last one.
constexpr Place kEventLoop[] = {{"asyncio/base_events.py", "_run_once"}, {"uvloop/"}, {"asyncio/runners.py", "run"}};
constexpr Place kWaitsForRequest[] = {{"socketserver.py", "serve_forever"},
                                      {"socket.py", "accept"},
                                      {"zmq/"},
                                      {"device_communicators/shm_broadcast.py"},
                                      {"ray/_private/worker.py", "main_loop"},
                                      {"grpc/_server.py", "wait_for_termination"}};
constexpr Place kWaitsForWorkers[] = {{"torch/utils/data/dataloader.py", "_try_get_data"}};
constexpr Place kWaitsForPool[] = {{"concurrent/futures/_base.py"},         {"concurrent/futures/", "shutdown"},
                                   {"concurrent/futures/", "_python_exit"}, {"multiprocessing/pool.py", "wait"},
                                   {"multiprocessing/pool.py", "next"},     {"multiprocessing/pool.py", "join"}};
constexpr Place kWaitsForChild[] = {{"/subprocess.py"},
                                    {"multiprocessing/popen_"},
                                    {"multiprocessing/connection.py"},
                                    {"multiprocessing/queues.py", "get"}};

// Anywhere.
constexpr Place kFetching[] = {{"torch/utils/data/_utils/fetch.py"}};
constexpr Place kLoader[] = {{"torch/utils/data/dataloader.py", "_next_data"}};
constexpr Place kPoolWorker[] = {{"concurrent/futures/thread.py", "_worker"},
                                 {"concurrent/futures/process.py", "_process_worker"},
                                 {"multiprocessing/pool.py", "worker"}};
// As the frame inside that one.
constexpr Place kAwaitsWork[] = {{"/queue.py", "get"}, {"multiprocessing/queues.py", "get"}};
constexpr Place kCompiling[] = {{"torch/_dynamo/convert_frame.py"},
                                {"torch/_inductor/compile_fx.py", "compile_fx_inner"},
                                {"torch/_inductor/async_compile.py"},
                                {"torch/_inductor/runtime/triton_heuristics.py", "autotune_to_one_config"},
                                {"torch/utils/cpp_extension.py"},
                                {"triton/compiler/compiler.py", "compile"},
                                {"triton/runtime/autotuner.py", "_bench"},
                                {"jax/_src/compiler.py"}};
constexpr Place kSaving[] = {{"torch/serialization.py", "save"},
                             {"torch/distributed/checkpoint/"},
                             {"safetensors/", "save_file"},
                             {"orbax/checkpoint/"}};

// Names of functions, without leading underscores.
constexpr std::string_view kSavingNames[] = {"save_checkpoint", "save_ckpt",  "write_checkpoint",
                                             "save_model",      "save_state", "save_pretrained"};
constexpr std::string_view kEvaluatingNames[] = {"evaluate",  "evaluation_loop", "evaluate_model",
                                                 "eval_step", "validation_step", "run_validation",
                                                 "run_eval",  "run_evaluation"};
constexpr std::string_view kGeneratingNames[] = {"generate", "generate_sequences", "generate_completions",
                                                 "generate_rollouts", "rollout"};

bool is_at(const Frame& frame, std::span<const Place> places) {
  return std::ranges::any_of(places, [&](const Place& place) {
    return frame.file.find(place.file) != std::string::npos &&
           (place.function.empty() || frame.function == place.function);
  });
}

bool passes(std::span<const Frame> frames, std::span<const Place> places) {
  return std::ranges::any_of(frames, [&](const Frame& frame) { return is_at(frame, places); });
}

bool passes(std::span<const Frame> frames, const Place& place) { return passes(frames, std::span(&place, 1)); }

std::span<const Frame> inside_users_code(const Frames& frames) {
  return {frames.begin(), std::ranges::find_if(frames, &Frame::is_users)};
}

Stack::Work work_by_name(const Frame& frame) {
  const std::string_view name =
      std::string_view(frame.function).substr(std::min(frame.function.find_first_not_of('_'), frame.function.size()));
  const auto is_among = [&](const auto& names) { return std::ranges::count(names, name) > 0; };
  // In libraries, `checkpoint` recomputes activations, `validate` checks arguments, and `eval` only sets a mode.
  if (is_at(frame, kSaving) || is_among(kSavingNames) || (frame.is_users && name == "checkpoint"))
    return Stack::Work::checkpoint;
  if (is_among(kEvaluatingNames) || (frame.is_users && (name == "validate" || name == "eval")))
    return Stack::Work::evaluation;
  return is_among(kGeneratingNames) ? Stack::Work::generation : Stack::Work::unknown;
}

}  // namespace

PythonWait wait_of(const Frames& frames) {
  if (frames.empty()) return PythonWait::unknown;
  const Frame& innermost = frames.front();
  if (is_at(innermost, kLeaving)) return PythonWait::leaving;
  if (is_at(innermost, kWaitsForPeers)) return PythonWait::peers;
  if (is_at(innermost, kWaitsForGpu)) return PythonWait::gpu;
  if (is_at(innermost, kBackward)) return PythonWait::backward;

  // A handler that a server's loop has called is not idle, and a call that a pool runs is not waiting for one.
  const std::span<const Frame> inner = inside_users_code(frames);
  const std::span<const Frame> nearest = inner.first(std::min(kFramesOfServerLoop, inner.size()));
  if (passes(inner, kWaitsForWorkers)) return PythonWait::loader;
  if (passes(nearest, kWaitsForPool)) return PythonWait::pool;
  if (passes(nearest, kEventLoop)) return PythonWait::event_loop;
  if (passes(nearest, kWaitsForRequest)) return PythonWait::request;
  if (passes(nearest, kWaitsForChild)) return PythonWait::child;
  if (is_at(innermost, kWaitsForThread)) return PythonWait::thread;
  return is_at(innermost, kWaitsOnSocket) ? PythonWait::io : PythonWait::unknown;
}

std::string peer_call_of(const Frames& frames) {
  std::string call;
  for (const Frame& frame : inside_users_code(frames)) {
    if (is_at(frame, kWaitsForPeers)) call = frame.function;
  }
  return call.starts_with('_') ? "DistributedDataParallel" : quoted_name(call);
}

Stack::Work work_of(const Frames& frames) {
  // A compiler has functions of all names.
  if (passes(frames, kCompiling)) return Stack::Work::compile;
  // Of a generation within an evaluation, the evaluation is what the job does.
  for (auto frame = frames.rbegin(); frame != frames.rend(); ++frame) {
    if (const Stack::Work work = work_by_name(*frame); work != Stack::Work::unknown) return work;
  }
  return Stack::Work::unknown;
}

bool joins_thread(const Frames& frames) { return passes(inside_users_code(frames), Place{"/threading.py", "join"}); }
bool runs_command(const Frames& frames) { return passes(inside_users_code(frames), Place{"/subprocess.py"}); }
bool polls_file_lock(const Frames& frames) { return passes(inside_users_code(frames), Place{"/filelock/", "acquire"}); }
bool is_in_loader(const Frames& frames) { return passes(frames, kLoader) || is_fetching_data(frames); }
bool is_fetching_data(const Frames& frames) { return passes(frames, kFetching); }
bool is_loader_worker(const Frames& frames) { return passes(frames, Place{"torch/utils/data/_utils/worker.py"}); }
bool is_in_training_step(const Frames& frames) {
  return passes(frames, kBackward) || passes(frames, Place{"torch/optim/"});
}
bool runs_event_loop(const Frames& frames) { return passes(frames, kEventLoop); }
bool is_started_by_python(const Frames& frames) {
  return !frames.empty() && frames.back().file.ends_with("threading.py");
}

bool works_for_pool(const Frames& frames) { return passes(frames, kPoolWorker) && !is_spare(frames); }

bool is_spare(const Frames& frames) {
  const auto worker = std::ranges::find_if(frames, [](const Frame& frame) { return is_at(frame, kPoolWorker); });
  return worker != frames.end() && (worker == frames.begin() || is_at(*(worker - 1), kAwaitsWork));
}

bool is_launcher(const Frames& main) { return passes(main, kLaunchers); }
bool may_start_ranks(const Frames& main) { return passes(main, Place{"lightning"}); }

bool awaits_timer(const Frames& task) { return passes(inside_users_code(task), Place{"asyncio/tasks.py", "sleep"}); }
bool awaits_queue(const Frames& task) { return passes(inside_users_code(task), Place{"asyncio/queues.py", "get"}); }

void drop_parents_frames(Frames& main) {
  constexpr Place kStart[] = {{"multiprocessing/process.py", "_bootstrap"}};
  const auto start = std::ranges::find_if(main, [&](const Frame& frame) { return is_at(frame, kStart); });
  if (start != main.end()) main.erase(start + 1, main.end());
}

std::string text_of(const Frame& frame, bool with_folder) {
  const std::string function = frame.function.empty() ? "?" : quoted_name(frame.function);
  if (frame.file.empty())
    return fmt::format("{} ({})", function, quoted_name(frame.module.substr(frame.module.rfind('/') + 1)));
  std::size_t start = frame.file.rfind('/');
  if (with_folder && start != std::string::npos && start > 0) start = frame.file.rfind('/', start - 1);
  return fmt::format("{} ({}:{})", function, quoted_name(frame.file.substr(start + 1)), frame.line);
}

std::string quoted_name(std::string_view name) { return shorten(printable(name), kLongestName); }

}  // namespace whichrank::host
