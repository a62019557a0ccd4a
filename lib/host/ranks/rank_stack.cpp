#include "lib/host/ranks/rank_stack.h"

#include <fmt/core.h>

#include <algorithm>
#include <ranges>
#include <tuple>

#include "lib/base/text.h"
#include "lib/host/ranks/frames.h"
#include "lib/host/ranks/native_frames.h"
#include "lib/host/ranks/users_code.h"

namespace whichrank::host {
namespace {

using State = Stack::State;
using Wait = Stack::Wait;

constexpr std::size_t kInnermostFrames = 3;
constexpr std::size_t kMostFrames = 8;

// What only an inspection shows of a chain's last link.
struct Depths {
  std::optional<Frames> native;
  std::optional<AsyncTask> task;
};

const Frame* users_frame_in(const Frames& frames) {
  const auto found = std::ranges::find_if(frames, &Frame::is_users);
  return found == frames.end() ? nullptr : &*found;
}

std::string place_in(const Frames& frames) {
  if (const Frame* users = users_frame_in(frames)) return text_of(*users, false);
  return frames.empty() ? "" : text_of(frames.front(), true);
}

// As if each link had called the next.
Frames joined_frames(const WaitChain& chain) {
  Frames frames;
  for (const WaitLink& link : chain)
    frames.insert(frames.begin(), link.thread->frames.begin(), link.thread->frames.end());
  return frames;
}

// A wait with a timeout goes round a loop in its library, which is no progress.
std::string key_of(const WaitChain& chain) {
  std::string all;
  for (const WaitLink& link : chain) {
    const Frames& frames = link.thread->frames;
    const bool is_passed = &link != &chain.back() && has_users_frame(frames);
    for (const Frame& frame : frames) {
      if (frame.is_users || !is_passed) all += fmt::format("{}:{}:{};", frame.file, frame.function, frame.line);
    }
  }
  return all.empty() ? "" : fmt::format("{:x}", stable_hash(all) >> 16);
}

void show_frames(const Frames& frames, std::size_t innermost, std::vector<std::string>& shown) {
  for (std::size_t i = 0; i < frames.size() && shown.size() < kMostFrames; ++i) {
    if (i < innermost || frames[i].is_users) shown.push_back(text_of(frames[i], true));
  }
}

void add_clause(Stack& stack, const std::string& clause) {
  stack.detail += (stack.detail.empty() ? "" : ", ") + clause;
}

// A command or a thread without Python frames has no line, so the place stays with the link that waits for it.
const WaitLink& placed_link(const WaitChain& chain) {
  const auto found =
      std::find_if(chain.rbegin(), chain.rend(), [](const WaitLink& link) { return !link.thread->frames.empty(); });
  return found == chain.rend() ? chain.front() : *found;
}

void say_whose_frames(const WaitChain& chain, bool is_task, Stack& stack) {
  const WaitLink& first = chain.front();
  const WaitLink& placed = placed_link(chain);
  std::string whose;
  if (is_task) {
    whose = "an asyncio task";
  } else if (placed.process != first.process) {
    if (!stack.in_loader_worker) whose = "a child process";
  } else if (placed.thread->is_autograds) {
    whose = "autograd's thread";
  } else if (&placed != &first) {
    whose = placed.thread->is_main        ? "the main thread"
            : placed.thread->name.empty() ? "another thread"
                                          : "thread " + quoted_name(placed.thread->name);
  }
  const Frame* waiter = users_frame_in(first.thread->frames);
  const bool names_waiter = waiter != nullptr && !placed.keeps_gil && text_of(*waiter, false) != stack.place;
  if (!whose.empty())
    add_clause(stack,
               names_waiter ? fmt::format("in {}, while {} waits", whose, text_of(*waiter, false)) : "in " + whose);
  if (chain.back().process != placed.process) add_clause(stack, "running " + quoted_name(chain.back().process->name));
}

void take_kernels_view(const WaitChain& chain, Stack& stack) {
  using Kind = KernelState::Kind;
  const WaitLink& last = chain.back();
  const WaitLink& placed = placed_link(chain);
  const bool is_command = last.process != placed.process;
  const KernelState& kernel = (is_command ? placed : last).thread->kernel;
  stack.doing = kernel.doing;
  stack.awaits_file_lock = last.thread->kernel.awaits_file_lock || polls_file_lock(last.thread->frames);
  const bool is_own = kernel.kind == Kind::busy || kernel.kind == Kind::timer || kernel.kind == Kind::child;
  if (is_own || is_command || last.thread->holds_gil) stack.state = State::busy;
  // How long a command sleeps is nothing that the rank has set.
  stack.wait = kernel.kind == Kind::timer && !is_command ? Wait::timer
               : last.thread->is_asleep                  ? Wait::blocked
                                                         : Wait::none;
}

// The thread that it waits for was not found. One that works may be it, and so may a new one that sleeps.
bool may_await_working_thread(const WaitLink& link) {
  return std::ranges::any_of(link.process->threads, [&](const Thread& other) {
    const bool works = other.kernel.kind == KernelState::Kind::timer ? other.is_new : !other.is_asleep;
    return &other != link.thread && works && has_users_frame(other.frames) &&
           wait_of(other.frames) == PythonWait::unknown;
  });
}

void take_pythons_view(const WaitChain& chain, Stack& stack) {
  const WaitLink& last = chain.back();
  const PythonWait wait = wait_of(last.thread->frames);
  if (stack.in_loader) {
    stack.state = State::busy;
    return;
  }
  switch (wait) {
    case PythonWait::peers:
      stack.state = State::waiting;
      stack.call = peer_call_of(last.thread->frames);
      break;
    case PythonWait::gpu:
      stack.state = State::unknown;
      stack.wait = Wait::gpu;
      break;
    case PythonWait::event_loop:
    case PythonWait::request:
      stack.state = chain.size() == 1 ? State::idle : State::busy;
      break;
    case PythonWait::thread:
      if (may_await_working_thread(last)) stack.wait = Wait::none;
      stack.state = State::busy;
      break;
    case PythonWait::unknown:
    case PythonWait::backward:
      break;
    default:
      stack.state = State::busy;
  }
  // A server's pool may hold a thread that waits for the next request.
  if (wait_of(chain.front().thread->frames) == PythonWait::event_loop && !last.keeps_gil) stack.state = State::idle;
}

void take_native_view(const Frames& native, bool has_python_frames, Stack& stack) {
  using Kind = NativeWait::Kind;
  const NativeWait wait = native_wait_of(native);
  const Frame* users = users_frame_in(native);
  stack.is_inspected = true;
  if (wait.kind == Kind::gpu) {
    stack.state = State::unknown;
    stack.wait = Wait::gpu;
    stack.doing.clear();
  } else if (wait.kind == Kind::peers && stack.state != State::waiting && !stack.in_loader) {
    stack.state = State::waiting;
    stack.call = wait.function;
  } else if (wait.kind == Kind::own_lock || wait.kind == Kind::python_lock) {
    if (stack.state == State::unknown) stack.state = State::busy;
    if (wait.function == "pthread_spin_lock") stack.wait = Wait::blocked;  // it runs, and does no work
  }
  if (!has_python_frames) {
    const auto with_line =
        std::ranges::find_if(native, [](const Frame& frame) { return frame.is_users && frame.line > 0; });
    stack.place = with_line != native.end() ? text_of(*with_line, false) : place_in(native);
  }
  if (stack.state == State::waiting) return;
  if (!wait.function.empty()) {
    add_clause(stack, "inside " + wait.function);
  } else if (has_python_frames && users != nullptr && wait.kind == Kind::unknown && stack.state != State::idle) {
    add_clause(stack, "inside " + text_of(*users, false));
  }
}

// What befalls the whole process, or any of its threads.
void take_process_view(const WaitChain& chain, Stack& stack) {
  for (const WaitLink& link : chain) {
    if (link.thread->kernel.kind == KernelState::Kind::stopped) {
      stack.state = State::frozen;
      stack.doing = link.thread->kernel.doing;
      return;
    }
  }
  if (stack.state == State::waiting) {
    stack.wait = Wait::unknown;
    stack.doing.clear();
    stack.holds_gil = false;
    return;
  }
  stack.is_uninterruptible = chain.back().thread->kernel.is_uninterruptible;
  if (stack.is_uninterruptible) stack.doing = chain.back().thread->kernel.doing;
  for (const Thread& other : chain.back().process->threads) {
    if (stack.is_uninterruptible || !other.kernel.is_uninterruptible) continue;
    stack.is_uninterruptible = true;
    stack.doing = "with a thread " + other.kernel.doing;
  }
}

Stack describe_chain(const WaitChain& chain, const Depths& depths) {
  Frames frames = joined_frames(chain);
  if (depths.task) frames.insert(frames.begin(), depths.task->frames.begin(), depths.task->frames.end());
  Stack stack{.work = work_of(frames),
              .place = place_in(frames),
              .in_loader = is_in_loader(frames),
              .holds_gil = chain.back().keeps_gil};
  stack.in_loader_worker = stack.in_loader && placed_link(chain).process != chain.front().process;
  stack.is_training = std::ranges::any_of(chain.front().process->threads, [](const Thread& thread) {
    return thread.is_autograds || is_in_training_step(thread.frames);
  });

  take_kernels_view(chain, stack);
  take_pythons_view(chain, stack);
  if (depths.task && awaits_timer(depths.task->frames)) stack.wait = Wait::timer;
  if (const Frame* installed = installed_frame_inside_users(frames))
    add_clause(stack, "inside " + text_of(*installed, true));
  say_whose_frames(chain, depths.task.has_value(), stack);
  if (depths.native) take_native_view(*depths.native, !frames.empty(), stack);
  take_process_view(chain, stack);

  // Beside Python's frames, only an extension's say more.
  if (depths.native) show_frames(*depths.native, frames.empty() ? kInnermostFrames : 0, stack.frames);
  if (!frames.empty() && stack.frames.size() > kInnermostFrames) stack.frames.resize(kInnermostFrames);
  show_frames(frames, kInnermostFrames, stack.frames);
  return stack;
}

// A server's own tasks sleep, or wait for a queue or for each other, and are older than a request's.
std::optional<AsyncTask> stuck_task(const std::vector<AsyncTask>& tasks) {
  const auto score = [](const AsyncTask& task) {
    return std::tuple(has_users_frame(task.frames), !task.awaits_task, !awaits_timer(task.frames),
                      !awaits_queue(task.frames));
  };
  const auto best = std::ranges::max_element(tasks, {}, score);
  return best != tasks.end() && has_users_frame(best->frames) ? std::optional(*best) : std::nullopt;
}

Depths read_depths(const WaitLink& link, ProcessSource& source) {
  const PythonWait wait = wait_of(link.thread->frames);
  std::vector<const Thread*> threads{link.thread};
  bool with_tasks = wait == PythonWait::event_loop;
  for (const Thread& other : link.process->threads) {
    if (wait == PythonWait::backward && other.is_autograds && &other != link.thread) threads.push_back(&other);
    with_tasks |= wait == PythonWait::pool && runs_event_loop(other.frames);  // run_coroutine_threadsafe
  }
  Inspection found = source.inspect(*link.process, threads, with_tasks);
  Depths depths{.task = stuck_task(found.tasks)};
  // Autograd's threads sleep when they have no work, but also in a call of the driver or of NCCL.
  for (const Thread* thread : threads) {
    const auto native = found.native.find(thread->tid);
    if (native == found.native.end()) continue;
    if (thread == link.thread || native_wait_of(native->second).kind != NativeWait::Kind::unknown)
      depths.native = std::move(native->second);
  }
  return depths;
}

}  // namespace

bool may_be_inspected(const SeenProcess& process) {
  return !process.info.is_memory_locked && std::ranges::none_of(process.threads, [](const Thread& thread) {
    return thread.kernel.is_uninterruptible || thread.kernel.kind == KernelState::Kind::stopped;
  });
}

Stack describe_rank(const SeenProcess& rank, const std::optional<std::string>& stuck_key, ProcessSource& source) {
  WaitChain chain = follow_waits(rank, source);
  std::string key = key_of(chain);
  Depths depths;
  const WaitLink last = chain.back();
  const bool is_command = last.process != placed_link(chain).process;
  if (key == stuck_key && !is_command && may_be_inspected(rank) && may_be_inspected(*last.process))
    depths = read_depths(last, source);
  if (depths.native && wait_of(last.thread->frames) == PythonWait::unknown &&
      native_wait_of(*depths.native).kind == NativeWait::Kind::python_lock) {
    follow_lock(chain, source);
    if (chain.back().thread != last.thread)
      depths = may_be_inspected(*chain.back().process) ? read_depths(chain.back(), source) : Depths();
  }
  Stack stack = describe_chain(chain, depths);
  stack.key = std::move(key);
  return stack;
}

}  // namespace whichrank::host
