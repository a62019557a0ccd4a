#include "lib/host/ranks/wait_chain.h"

#include <algorithm>
#include <optional>
#include <tuple>

#include "lib/host/ranks/frames.h"
#include "lib/host/ranks/users_code.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kLongestChain = 6;
constexpr std::int64_t kWakesOfStarvedThread = 2;  // at least; with a processor to itself it has 16

// How well a thread explains why another has waited for long, from worst to best.
enum class Suspicion : std::uint8_t { none, works, waits_in_turn, waits_for_peers, blocked, blocked_in_io };

bool waits_for_own_kind(PythonWait wait) {
  return wait == PythonWait::thread || wait == PythonWait::pool || wait == PythonWait::child ||
         wait == PythonWait::loader || wait == PythonWait::event_loop;
}

Suspicion suspicion_of(const Thread& thread) {
  const PythonWait wait = wait_of(thread.frames);
  if (wait == PythonWait::request || is_spare(thread.frames)) return Suspicion::none;
  if (wait == PythonWait::peers) return Suspicion::waits_for_peers;
  if (waits_for_own_kind(wait)) return Suspicion::waits_in_turn;
  if (!is_blocked(thread)) return Suspicion::works;
  return thread.kernel.kind == KernelState::Kind::locked ? Suspicion::blocked : Suspicion::blocked_in_io;
}

// A thread that wants the GIL wakes often to ask for it, and its holder sleeps whenever it hands it over.
bool starves(const Thread& holder, const Thread& other) {
  return &holder != &other && holder.holds_gil && holder.wakes == 0 && !other.frames.empty() &&
         other.wakes >= kWakesOfStarvedThread && other.kernel.kind == KernelState::Kind::locked;
}

bool shares_users_file(const Thread& one, const Thread& other) {
  return std::ranges::any_of(one.frames, [&](const Frame& frame) {
    return frame.is_users && std::ranges::count(other.frames, frame.file, &Frame::file) > 0;
  });
}

const Thread& lead_thread(const SeenProcess& process) {
  const Thread& main = process.main();
  const auto caller = std::ranges::find_if(process.threads, &Thread::is_caller);
  if (caller == process.threads.end()) return main;
  if (main.frames.empty()) return *caller;
  const PythonWait mains = wait_of(main.frames);
  if (caller->frames.empty() || is_spare(caller->frames) || mains == PythonWait::backward) return main;
  // A thread that called NCCL and now waits for more work leaves the rank's progress to the main one.
  const bool is_parked = suspicion_of(*caller) == Suspicion::none || wait_of(caller->frames) == PythonWait::thread;
  const bool is_main_parked =
      mains == PythonWait::thread || mains == PythonWait::event_loop || mains == PythonWait::request;
  return is_parked && !is_main_parked ? main : *caller;
}

// Finds the link after a chain's last.
class NextLink {
 public:
  NextLink(const WaitChain& chain, ProcessSource& source)
      : chain_(chain), process_(*chain.back().process), waiter_(*chain.back().thread), source_(source) {}

  std::optional<WaitLink> find(PythonWait wait) const {
    if (waiter_.kernel.kind == KernelState::Kind::stopped) return std::nullopt;
    for (const Thread& holder : process_.threads) {
      if (starves(holder, waiter_)) return WaitLink{&process_, &holder, true};
    }
    if (waiter_.kernel.kind == KernelState::Kind::child) return child();
    switch (wait) {
      case PythonWait::backward:
        return autograd_thread();
      case PythonWait::loader:
        return best_of(children(), Suspicion::works, [](const Thread& t) { return is_fetching_data(t.frames); });
      case PythonWait::event_loop:
        return best_of(threads(), Suspicion::blocked, [](const Thread& t) { return is_pools(t) && !t.is_dormant; });
      case PythonWait::pool:
        return pool_worker();
      case PythonWait::child:
        return child();
      case PythonWait::thread:
        return users_thread();
      default:
        return std::nullopt;
    }
  }

 private:
  static bool is_pools(const Thread& thread) { return works_for_pool(thread.frames); }

  std::vector<WaitLink> threads() const {
    std::vector<WaitLink> links;
    links.reserve(process_.threads.size());
    for (const Thread& thread : process_.threads) links.push_back({&process_, &thread});
    return links;
  }

  std::vector<WaitLink> children() const {
    std::vector<WaitLink> links;
    for (const SeenProcess* child : source_.children_of(process_)) links.push_back({child, &child->main()});
    return links;
  }

  // Among equals the first wins, so the choice is the same in each reading.
  std::optional<WaitLink> best_of(const std::vector<WaitLink>& links, Suspicion least,
                                  const auto& may_be_awaited) const {
    const auto score_of = [&](const WaitLink& link) {
      return std::tuple(!link.thread->is_dormant, suspicion_of(*link.thread), shares_users_file(waiter_, *link.thread));
    };
    std::optional<WaitLink> best;
    for (const WaitLink& link : links) {
      if (std::ranges::count(chain_, link.thread, &WaitLink::thread) > 0 || !may_be_awaited(*link.thread)) continue;
      if (suspicion_of(*link.thread) >= least && (!best || score_of(link) > score_of(*best))) best = link;
    }
    return best;
  }

  // On a GPU, hooks and custom functions run on a thread that Python's threading did not start.
  std::optional<WaitLink> autograd_thread() const {
    if (waiter_.kernel.kind == KernelState::Kind::running && !waiter_.is_asleep) return std::nullopt;
    const auto runs_python = [](const Thread& t) {
      return !t.is_main && !t.frames.empty() && (t.is_autograds || !is_started_by_python(t.frames));
    };
    if (const auto hook = best_of(threads(), Suspicion::works, runs_python)) return hook;
    return best_of(threads(), Suspicion::works, [](const Thread& t) { return t.is_autograds && !t.is_asleep; });
  }

  // Nothing says which thread fills a queue, sets an event or holds a lock. One that works, or that is parked or
  // dormant, may be any bystander. A join does wait for some thread, and most often for the last that was started.
  std::optional<WaitLink> users_thread() const {
    const bool joins = joins_thread(waiter_.frames);
    const auto is_joined = [&](const Thread& t) { return joins && t.is_new && has_users_frame(t.frames); };
    if (const auto joined = best_of(threads(), Suspicion::works, is_joined)) return joined;
    const auto is_users = [&](const Thread& t) { return has_users_frame(t.frames) && (joins || !t.is_dormant); };
    if (const auto blocked = best_of(threads(), Suspicion::waits_for_peers, is_users)) return blocked;
    return best_of(threads(), Suspicion::waits_in_turn, [&](const Thread& t) {
      const PythonWait wait = wait_of(t.frames);
      return is_users(t) && (wait == PythonWait::pool || wait == PythonWait::loader || wait == PythonWait::child);
    });
  }

  std::optional<WaitLink> pool_worker() const {
    const auto thread = best_of(threads(), Suspicion::works, is_pools);
    const bool is_likely = thread && !thread->thread->is_dormant;
    if (is_likely && suspicion_of(*thread->thread) > Suspicion::works) return thread;
    const auto process = best_of(children(), is_likely ? Suspicion::blocked : Suspicion::works, is_pools);
    if (process || thread) return process ? process : thread;
    return users_thread();
  }

  std::optional<WaitLink> child() const {
    const std::vector<WaitLink> links = children();
    const auto named = std::ranges::find(links, waiter_.kernel.awaited_child,
                                         [](const WaitLink& link) { return link.process->info.inner_pid; });
    if (named != links.end()) return *named;
    // A command was started last, and only then waited for.
    const auto newest =
        std::ranges::find(links, process_.info.pid, [](const WaitLink& link) { return link.process->info.parent; });
    if (newest == links.end()) return std::nullopt;
    if (runs_command(waiter_.frames) && !is_loader_worker(newest->thread->frames)) return *newest;
    const auto users = best_of(links, Suspicion::works, [](const Thread& t) {
      return has_users_frame(t.frames) && !is_loader_worker(t.frames);
    });
    return users || newest->process->info.is_python ? users : *newest;
  }

  const WaitChain& chain_;
  const SeenProcess& process_;
  const Thread& waiter_;
  ProcessSource& source_;
};

void extend_chain(WaitChain& chain, PythonWait wait, ProcessSource& source) {
  while (chain.size() < kLongestChain) {
    const std::optional<WaitLink> next = NextLink(chain, source).find(wait);
    if (!next) break;
    chain.push_back(*next);
    if (next->keeps_gil) return;
    wait = wait_of(next->thread->frames);
  }
  WaitLink& last = chain.back();
  last.keeps_gil =
      std::ranges::any_of(last.process->threads, [&](const Thread& other) { return starves(*last.thread, other); });
}

}  // namespace

WaitChain follow_waits(const SeenProcess& rank, ProcessSource& source) {
  WaitChain chain{{&rank, &lead_thread(rank)}};
  extend_chain(chain, wait_of(chain.back().thread->frames), source);
  return chain;
}

void follow_lock(WaitChain& chain, ProcessSource& source) { extend_chain(chain, PythonWait::thread, source); }

bool is_blocked(const Thread& thread) { return thread.is_asleep && thread.kernel.kind != KernelState::Kind::timer; }

}  // namespace whichrank::host
