#include "lib/host/ranks/frames.h"

#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "lib/base/text.h"
#include "lib/model/library_code.h"

namespace whichrank::host {
namespace {

using State = Stack::State;

constexpr std::size_t kInnermostFrames = 3;
constexpr std::size_t kMostFrames = 8;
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
// These leave the job, and wait for nobody who is still working.
constexpr Place kLeaving[] = {{"torch/distributed/distributed_c10d.py", "destroy_process_group"},
                              {"threading.py", "_shutdown"}};
constexpr Place kWaitsForGpu[] = {{"torch/cuda/", "synchronize"}, {"torch/cuda/graphs.py", "replay"}};
// Among the innermost frames: a server's loop, with no request in hand.
constexpr Place kWaitsForRequest[] = {{"socketserver.py", "serve_forever"},
                                      {"socket.py", "accept"},
                                      {"asyncio/base_events.py", "_run_once"},
                                      {"zmq/"},
                                      {"device_communicators/shm_broadcast.py"},
                                      {"ray/_private/worker.py", "main_loop"},
                                      {"uvloop/"},
                                      {"asyncio/runners.py", "run"},
                                      {"grpc/_server.py", "wait_for_termination"}};
// Collectives wait in native code, so a wait in one of these is the rank's own.
constexpr Place kOwnWaits[] = {{"/threading.py"}, {"/queue.py"},      {"/socket.py"},
                               {"/ssl.py"},       {"/subprocess.py"}, {"/selectors.py"}};
constexpr Place kLoader[] = {{"torch/utils/data/dataloader.py", "_next_data"}, {"torch/utils/data/_utils/fetch.py"}};
constexpr Place kBackward[] = {{"torch/autograd/", "_engine_run_backward"}, {"torch/autograd/", "backward"}};
constexpr Place kWaitsForChild[] = {
    {"subprocess.py"}, {"multiprocessing/popen_"}, {"multiprocessing/connection.py", "wait"}};

bool is_at(const PythonFrame& frame, std::span<const Place> places) {
  return std::ranges::any_of(places, [&](const Place& place) {
    return frame.file.find(place.file) != std::string::npos &&
           (place.function.empty() || frame.function == place.function);
  });
}

bool passes(const PythonThread& thread, std::span<const Place> places) {
  return std::ranges::any_of(thread.frames, [&](const PythonFrame& frame) { return is_at(frame, places); });
}

bool ends_at(const PythonThread& thread, std::span<const Place> places) {
  return !thread.frames.empty() && is_at(thread.frames.front(), places);
}

bool is_users(const PythonFrame& frame) { return !is_library_code(frame.file); }

// A handler that a server's loop has called is not idle, so only the frames inside the user's last one count.
bool is_idle(const PythonThread& thread) {
  const auto end = std::ranges::find_if(thread.frames, is_users);
  return std::any_of(thread.frames.begin(),
                     std::min(end, thread.frames.begin() + std::min(kInnermostFrames, thread.frames.size())),
                     [](const PythonFrame& frame) { return is_at(frame, kWaitsForRequest); });
}

std::string text_of(const PythonFrame& frame, bool with_folder) {
  std::size_t start = frame.file.rfind('/');
  if (with_folder && start != std::string::npos && start > 0) start = frame.file.rfind('/', start - 1);
  return fmt::format("{} ({}:{})", shorten(printable(frame.function), kLongestName),
                     shorten(printable(frame.file.substr(start + 1)), kLongestName), frame.line);
}

// The outermost of the frames of torch.distributed, which is the call that the user knows.
std::string call_of(const PythonThread& thread) {
  std::string call;
  for (const PythonFrame& frame : thread.frames) {
    if (is_users(frame)) break;
    if (is_at(frame, kWaitsForPeers)) call = frame.function;
  }
  return call.starts_with('_') ? "DistributedDataParallel" : shorten(printable(call), kLongestName);
}

void add_frames(const PythonThread& thread, Stack& stack) {
  std::string all;
  for (const PythonFrame& frame : thread.frames) {
    all += fmt::format("{}:{}:{};", frame.file, frame.function, frame.line);
    const bool is_shown = stack.frames.size() < kInnermostFrames || is_users(frame);
    if (is_shown && stack.frames.size() < kMostFrames) stack.frames.push_back(text_of(frame, true));
    if (stack.place.empty() && is_users(frame)) stack.place = text_of(frame, false);
  }
  if (stack.place.empty() && !thread.frames.empty()) stack.place = text_of(thread.frames.front(), true);
  stack.key = fmt::format("{:x}", stable_hash(all) >> 16);
}

}  // namespace

const PythonThread* lead_thread(const std::vector<PythonThread>& threads, std::uint64_t caller) {
  const auto first_with_frames = [&](const auto& test) -> const PythonThread* {
    const auto found =
        std::ranges::find_if(threads, [&](const PythonThread& t) { return !t.frames.empty() && test(t); });
    return found == threads.end() ? nullptr : &*found;
  };
  const auto runs_users_code = [](const PythonThread& t) {
    return t.holds_gil && std::ranges::any_of(t.frames, is_users);
  };
  if (const PythonThread* holder = first_with_frames(runs_users_code)) return holder;
  if (const PythonThread* calling = first_with_frames([&](const PythonThread& t) { return t.id == caller; }))
    return calling;
  const PythonThread* main = first_with_frames(std::mem_fn(&PythonThread::is_main));
  if (main == nullptr) return threads.empty() ? nullptr : &threads.back();
  // A hook or a custom function runs on autograd's thread, which Python's threading did not start.
  const auto is_autograds = [](const PythonThread& t) {
    return !t.is_main && !t.frames.back().file.ends_with("threading.py");
  };
  const PythonThread* hook = ends_at(*main, kBackward) ? first_with_frames(is_autograds) : nullptr;
  return hook != nullptr ? hook : main;
}

Stack describe_stack(const PythonThread* thread, const KernelState& kernel) {
  Stack stack{.state = kernel.kind == KernelState::Kind::busy ? State::busy : State::unknown,
              .doing = kernel.doing,
              .is_uninterruptible = kernel.is_uninterruptible};
  if (thread != nullptr) {
    add_frames(*thread, stack);
    stack.in_loader = passes(*thread, kLoader);
    stack.holds_gil = thread->holds_gil;
    if (stack.in_loader || ends_at(*thread, kLeaving)) {  // NOLINT(bugprone-branch-clone): the order matters
      stack.state = State::busy;
    } else if (ends_at(*thread, kWaitsForPeers)) {
      stack = {.state = State::waiting,
               .key = stack.key,
               .place = stack.place,
               .frames = stack.frames,
               .call = call_of(*thread)};
    } else if (is_idle(*thread)) {
      stack.state = State::idle;
    } else if (ends_at(*thread, kWaitsForGpu)) {
      stack.state = State::unknown;
    } else if (stack.holds_gil || ends_at(*thread, kOwnWaits)) {
      stack.state = State::busy;
    }
  }
  if (kernel.kind == KernelState::Kind::stopped) {
    stack.state = State::frozen;
    stack.doing = kernel.doing;
  }
  return stack;
}

bool is_launcher(const PythonThread& main) { return passes(main, kLaunchers); }
bool waits_for_child(const PythonThread& main) { return ends_at(main, kWaitsForChild); }
bool is_fetching_data(const PythonThread& worker) { return passes(worker, kLoader); }

bool may_start_ranks(const PythonThread& main) {
  constexpr Place kLightning[] = {{"lightning"}};
  return passes(main, kLightning);
}

}  // namespace whichrank::host
