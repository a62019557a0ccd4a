#include "lib/host/ranks/thread_watch.h"

#include <algorithm>

#include "lib/base/daemon.h"

namespace whichrank::host {
namespace {

// A thread that wakes often may be caught between two of its waits.
constexpr int kLooksAtWakingThread = 5;
constexpr Seconds kBetweenLooks = 2ms;
constexpr Seconds kNewBeforeStop = 1s;
constexpr std::int64_t kSleepsOfStart = 20;  // a thread that starts waits a few times for the GIL

}  // namespace

ThreadWatch::ThreadWatch(const ProcessInfo& process)
    : process_(process), before_(read_kernel_threads(process.pid)), began_(steady_now()) {}

void ThreadWatch::measure(Thread& thread, const KernelThread& now, bool with_all) const {
  thread.tid = now.tid;
  thread.inner_tid = now.inner_tid;
  thread.is_autograds = now.name.starts_with("pt_autograd");
  if (const auto before = std::ranges::find(before_, now.tid, &KernelThread::tid); before != before_.end()) {
    thread.wakes = now.sleeps - before->sleeps;
    thread.is_asleep = now.state != 'R' && thread.wakes == 0 && now.preemptions == before->preemptions;
  }
  const bool may_lead = thread.is_main || thread.is_caller || thread.is_autograds || !thread.frames.empty();
  if (!may_lead && !with_all && now.state != 'D') return;
  thread.kernel = read_kernel_state(process_.pid, now);
  for (int looks = 1; looks < kLooksAtWakingThread && may_lead && thread.wakes > 0 && !thread.holds_gil &&
                      thread.kernel.kind == KernelState::Kind::running;
       ++looks) {
    sleep_for(kBetweenLooks);
    thread.kernel = read_kernel_state(process_.pid, now);
  }
}

SeenProcess ThreadWatch::finish(std::vector<Thread> python, const StackQuery::Rank& rank, bool with_all) const {
  if (const Seconds left = kWatchTime - (steady_now() - began_); left > 0s) sleep_for(left);
  SeenProcess seen{.info = process_, .threads = std::move(python)};
  if (seen.threads.empty()) seen.threads.push_back({.is_main = true});
  for (const KernelThread& now : read_kernel_threads(process_.pid)) {
    if (now.tid == process_.pid) seen.name = now.name;
    auto thread = std::ranges::find_if(seen.threads, [&](const Thread& each) {
      if (each.is_main || now.tid == process_.pid) return each.is_main && now.tid == process_.pid;
      return each.inner_tid > 0 ? each.inner_tid == now.inner_tid : has_pthread_id(now.tid, each.id);
    });
    if (thread == seen.threads.end()) thread = seen.threads.emplace(thread);
    if (thread->name.empty() && now.name != seen.name) thread->name = now.name;
    thread->is_caller = thread->id != 0 ? thread->id == rank.caller : has_pthread_id(now.tid, rank.caller);
    measure(*thread, now, with_all);
    if (!rank.still_for || thread->frames.empty()) continue;
    thread->is_new = age_of_thread(process_.pid, now.tid) < *rank.still_for + kNewBeforeStop;
    thread->is_dormant = !thread->is_new && thread->is_asleep && now.sleeps < kSleepsOfStart;
  }
  return seen;
}

}  // namespace whichrank::host
