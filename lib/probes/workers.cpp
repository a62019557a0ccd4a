#include "lib/probes/workers.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <thread>

#include "kernels/runtime.h"
#include "lib/probes/guard.h"

namespace whichrank::probes {
namespace {

constexpr auto kLongestPoll = 1000ms;

bool same_step(const ProbeStep& a, const ProbeStep& b) {
  return a.task == b.task && a.gpu == b.gpu && a.peer == b.peer && a.port == b.port;
}

// A process that is stuck in a driver does not die even of SIGKILL.
std::optional<int> reap(pid_t pid, Clock::time_point deadline) {
  int status = 0;
  while (::waitpid(pid, &status, WNOHANG) == 0) {
    if (Clock::now() > deadline) return std::nullopt;
    std::this_thread::sleep_for(250us);
  }
  return status;
}

}  // namespace

Outcome Reporter::step(ProbeStep step, Seconds timeout, const std::function<void(ProbeStep&)>& work) {
  send({{"begin", step}, {"seconds", timeout.count()}});
  const Clock::time_point start = Clock::now();
  try {
    work(step);
  } catch (const kernels::Failure& failure) {
    step.outcome = failure.outcome;
    step.detail = failure.what();
  }
  step.seconds = since(start).count();
  send({{"end", step}});
  return step.outcome;
}

void Reporter::send(const Json& message) {
  const std::string line = dump_json(message) + "\n";
  const std::lock_guard lock(mutex_);
  for (std::string_view rest = line; !rest.empty();) {
    const ssize_t count = ::write(pipe_.get(), rest.data(), rest.size());
    if (count < 0 && errno != EINTR) ::_exit(1);
    if (count > 0) rest.remove_prefix(count);
  }
}

void Workers::start(Task task, const std::function<void(Reporter&)>& work) {
  std::array<int, 2> ends{-1, -1};
  const pid_t parent = ::getpid();
  const pid_t pid = ::pipe2(ends.data(), O_CLOEXEC) == 0 ? ::fork() : -1;
  Descriptor reading(ends[0]);
  Descriptor writing(ends[1]);
  if (pid < 0) {
    record({.task = task, .outcome = Outcome::crashed, .detail = system_error("start", "a process").message});
  } else if (pid > 0) {
    workers_.push_back({.pid = pid, .pipe = std::move(reading)});
  } else {
    die_with_parent(parent);
    ::dup2(STDERR_FILENO, STDOUT_FILENO);  // what a driver prints is no part of the report
    Reporter reporter(std::move(writing));
    work(reporter);
    ::_exit(0);  // the kernel frees a device faster than its library does
  }
}

// One stalled GPU must not cut short the others, so a worker lives until all of its steps are overdue. Nor
// is it late while any process is in start-up, which holds the driver's global lock.
Clock::time_point Workers::deadline_of(const Worker& worker) const {
  if (worker.open.empty()) return last_heard_ + std::chrono::ceil<std::chrono::seconds>(idle_timeout_);
  Clock::time_point deadline = last_heard_ + 500ms;
  for (const Worker& any : workers_) {
    for (const OpenStep& open : any.open) {
      if (&any == &worker || open.step.is_start_up()) deadline = std::max(deadline, open.deadline);
    }
  }
  return deadline;
}

// A step may be repeated, and then its first fault stands.
void Workers::record(const ProbeStep& step) {
  const auto earlier =
      std::ranges::find_if(results_.steps, [&](const ProbeStep& other) { return same_step(step, other); });
  if (earlier == results_.steps.end()) {
    results_.steps.push_back(step);
  } else if (earlier->ok()) {
    *earlier = step;
  }
}

void Workers::handle(Worker& worker, const Json& message) {
  if (message.contains("begin")) {
    worker.open.push_back({.step = message["begin"].get<ProbeStep>(),
                           .started = Clock::now(),
                           .deadline = after(Seconds(message["seconds"].get<double>()))});
  } else if (message.contains("end")) {
    const auto step = message["end"].get<ProbeStep>();
    std::erase_if(worker.open, [&](const OpenStep& open) { return same_step(open.step, step); });
    record(step);
  } else if (message.contains("gpu")) {
    const auto gpu = message["gpu"].get<GpuInfo>();
    std::erase_if(results_.gpus, [&](const GpuInfo& earlier) { return earlier.index == gpu.index; });
    results_.gpus.push_back(gpu);
  } else if (message.contains("health")) {
    results_.health = message["health"].get<std::vector<GpuHealth>>();
  }
}

bool Workers::read_from(Worker& worker) {
  std::array<char, 16384> buffer;
  const ssize_t count = ::read(worker.pipe.get(), buffer.data(), buffer.size());
  if (count <= 0) return count < 0 && errno == EINTR;
  last_heard_ = Clock::now();
  worker.pending.append(buffer.data(), count);
  for (std::size_t end = 0; (end = worker.pending.find('\n')) != std::string::npos; worker.pending.erase(0, end + 1)) {
    if (const Result<Json> message = parse_json(std::string_view(worker.pending).substr(0, end)))
      handle(worker, *message);
  }
  return true;
}

void Workers::finish(Worker& worker, bool overdue) {
  worker.pipe = Descriptor();
  ::kill(worker.pid, SIGKILL);
  if (worker.open.empty()) return;
  const std::optional<int> status = overdue ? std::nullopt : reap(worker.pid, after(2s));
  for (OpenStep& open : worker.open) {
    open.step.outcome = overdue ? Outcome::stalled : Outcome::crashed;
    open.step.detail =
        overdue ? "the driver gave no answer" : "the probe " + (status ? describe_death(*status) : "died");
    open.step.seconds = since(open.started).count();
    record(open.step);
  }
  worker.open.clear();
}

ProbeResults Workers::collect() {
  for (;;) {
    std::vector<pollfd> pipes;
    Clock::time_point wake = Clock::time_point::max();
    for (const Worker& worker : workers_) {
      pipes.push_back({.fd = worker.pipe.get(), .events = POLLIN});
      if (worker.pipe) wake = std::min(wake, deadline_of(worker));
    }
    if (wake == Clock::time_point::max()) break;
    const auto wait = std::clamp(std::chrono::ceil<std::chrono::milliseconds>(wake - Clock::now()), 0ms, kLongestPoll);
    ::poll(pipes.data(), pipes.size(), static_cast<int>(wait.count()));
    for (std::size_t i = 0; i < workers_.size(); ++i) {
      Worker& worker = workers_[i];
      if (pipes[i].revents != 0) {
        if (!read_from(worker)) finish(worker, false);
      } else if (worker.pipe && Clock::now() > deadline_of(worker)) {
        finish(worker, true);
      }
    }
  }
  // The job must not start while a probe still holds the GPU's memory.
  const Clock::time_point deadline = after(10s);
  for (const Worker& worker : workers_) reap(worker.pid, deadline);

  std::ranges::sort(results_.gpus, {}, &GpuInfo::index);
  std::ranges::stable_sort(results_.steps, {},
                           [](const ProbeStep& step) { return std::tuple(step.task, step.gpu, step.peer); });
  return std::move(results_);
}

}  // namespace whichrank::probes
