#include "lib/host/ranks/stack_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <future>
#include <ranges>
#include <semaphore>
#include <set>

#include "lib/host/ranks/frames.h"
#include "lib/host/ranks/proc_files.h"
#include "lib/host/ranks/process_totals.h"
#include "lib/host/ranks/py_spy.h"
#include "lib/host/ranks/rank_id.h"
#include "lib/host/ranks/rank_stack.h"
#include "lib/host/ranks/thread_list.h"
#include "lib/host/ranks/thread_watch.h"
#include "lib/model/counter_file.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostProcesses = 1024;
constexpr std::size_t kMostRanks = 64;
constexpr std::size_t kRanksAtOnce = 16;
constexpr std::size_t kMostChildrenRead = 32;  // of one process
constexpr std::uint32_t kCountedEvents = 6;    // collectives, and sends and receives, in NCCL's mask
constexpr Seconds kVariablesTimeLimit = 1s;
constexpr int kTries = 2;  // a process that is not paused can change under py-spy

// The plugin opens its locked file before any other. The file may be a tenant's, so its file system is not asked.
std::optional<std::uint64_t> counter_inode_of(int pid) {
  for (const int number : numbers_in(fmt::format("/proc/{}/fd", pid))) {
    const std::string path = proc_link(pid, fmt::format("fd/{}", number));
    if (!path.starts_with(counter_file::kSealedMemoryLink) &&
        !path.substr(path.rfind('/') + 1).starts_with(counter_file::kStem)) {
      continue;
    }
    struct statx status{};
    const std::string link = fmt::format("/proc/{}/fd/{}", pid, number);
    if (::statx(AT_FDCWD, link.c_str(), AT_STATX_DONT_SYNC, STATX_INO, &status) == 0) return status.stx_ino;
  }
  return std::nullopt;
}

class StackReader : ProcessSource {
 public:
  StackReader(const std::vector<int>& pids, const StackQuery& query, const StackTools& tools, Seconds time_limit)
      : query_(query), tools_(tools), deadline_(steady_now() + time_limit), free_tools_(tools.most_at_once) {
    for (const int pid : pids) {
      if (processes_.size() == kMostProcesses) break;
      if (auto process = read_process(pid)) processes_.emplace(pid, *std::move(process));
    }
    for (const auto& [pid, process] : processes_) {
      children_.emplace(process.parent, &process);
      readings_.try_emplace(pid);
    }
    find_known();
    if (query.with_stacks) read_variables();
  }

  Activity read() && {
    for (const auto& [pid, process] : processes_) {
      if (!processes_.contains(process.parent)) find_ranks(process, nullptr);
    }
    drop_helpers();
    if (ranks_.size() > kMostRanks) {
      ranks_.resize(kMostRanks);
      activity_.is_truncated = true;
      activity_.unwatched = "Only the stacks of " + std::to_string(kMostRanks) + " ranks are read.";
    }
    for (const ProcessInfo* process : ranks_)
      activity_.ranks.push_back({.pid = id_of(*process), .rank = process->rank, .runs = process->runs});
    if (query_.with_stacks) read_ranks();
    return std::move(activity_);
  }

 private:
  // Of one process. Only the thread that reads its rank touches it.
  struct Reading {
    std::optional<ThreadWatch> watch;
    std::vector<Thread> python;
    std::string error;
    std::optional<SeenProcess> seen;
    std::optional<Seconds> still_for;  // of its rank
  };

  // Waits until one more tool may run.
  class ToolTurn {
   public:
    explicit ToolTurn(std::counting_semaphore<>& free_tools) : free_tools_(free_tools) { free_tools_.acquire(); }
    ToolTurn(const ToolTurn&) = delete;
    ToolTurn& operator=(const ToolTurn&) = delete;
    ~ToolTurn() { free_tools_.release(); }

   private:
    std::counting_semaphore<>& free_tools_;
  };

  // Several processes may have the pid that the query names. Those with a tag are certain, so they are found first.
  void find_known() {
    for (const int id : std::views::reverse(std::views::keys(query_.ranks))) {
      std::vector<const ProcessInfo*> alike;
      for (const auto& [pid, process] : processes_) {
        if (process.inner_pid != pid_in(id) || process.is_pods_own || is_known(process)) continue;
        if (id == process.inner_pid || id == tagged_id_of(process)) alike.push_back(&process);
      }
      const auto likeness = [&](const ProcessInfo* process) {
        return std::pair(alike.size() > 1 && counter_inode_of(process->pid).has_value(), process->is_python);
      };
      if (!alike.empty()) known_[(*std::ranges::max_element(alike, {}, likeness))->pid] = id;
    }
  }

  static int tagged_id_of(const ProcessInfo& process) {
    return tagged_id(process.inner_pid, counter_inode_of(process.pid).value_or(process.pid));
  }

  int id_of(const ProcessInfo& process) const {
    if (is_known(process)) return known_.at(process.pid);
    const bool is_taken = std::ranges::count(std::views::values(known_), process.inner_pid) > 0 ||
                          std::ranges::count(activity_.ranks, process.inner_pid, &RankActivity::pid) > 0;
    return is_taken ? tagged_id_of(process) : process.inner_pid;
  }

  bool is_known(const ProcessInfo& process) const { return known_.contains(process.pid); }

  // Processes that cannot be read may use up half of the time. After that each gets little, so that the others are
  // read.
  void read_variables() {
    const SteadyTime halfway = steady_now() + (deadline_ - steady_now()) / 2;
    for (auto& [pid, process] : processes_) {
      if (!process.is_python && !is_known(process)) continue;
      if (steady_now() >= deadline_) break;
      read_rank_variables(process, steady_now() < halfway ? kVariablesTimeLimit : kVariablesTimeLimit / 10);
    }
    for (auto& [pid, process] : processes_) {
      // On a busy node the first reading may only have lacked a processor.
      if (process.is_memory_locked && steady_now() < halfway) read_rank_variables(process, kVariablesTimeLimit);
    }
    for (auto& [pid, process] : processes_) {
      if (process.is_memory_locked) take_rank_from_workers(process);
    }
  }

  // A rank's loader workers have its variables. A launcher's children differ from each other.
  void take_rank_from_workers(ProcessInfo& process) const {
    std::vector<const ProcessInfo*> workers = children_of(process);
    std::erase_if(workers, [](const ProcessInfo* child) { return child->rank_settings.empty(); });
    const auto differs = [&](const ProcessInfo* child) { return child->rank_settings != workers[0]->rank_settings; };
    if (workers.empty() || std::ranges::any_of(workers, differs)) return;
    process.rank = workers[0]->rank;
    process.rank_settings = workers[0]->rank_settings;
  }

  std::vector<const ProcessInfo*> children_of(const ProcessInfo& process) const {
    std::vector<const ProcessInfo*> children;
    for (auto [child, end] = children_.equal_range(process.pid); child != end; ++child)
      children.push_back(child->second);
    return children;
  }

  Reading& begin_reading(const ProcessInfo& process) {
    Reading& reading = readings_.at(process.pid);
    if (reading.watch) return reading;
    const ToolTurn turn(free_tools_);
    reading.watch.emplace(process);
    if (process.is_memory_locked) {
      reading.error = "a process holds its memory's lock in the kernel";
      return reading;
    }
    for (int attempt = 0; process.is_python && attempt < kTries && steady_now() < deadline_; ++attempt) {
      Result<std::vector<Thread>> threads = read_python_threads(tools_, process);
      reading.error = threads ? "" : threads.error().message;
      if (!threads) continue;
      reading.python = *std::move(threads);
      break;
    }
    return reading;
  }

  // Empty if they could not be read.
  Frames main_frames_of(const ProcessInfo& process) {
    const std::vector<Thread>& threads = begin_reading(process).python;
    return threads.empty() ? Frames() : threads.front().frames;
  }

  bool has_other_rank_below(const ProcessInfo& top, const ProcessInfo& process) const {
    return std::ranges::any_of(children_of(process), [&](const ProcessInfo* child) {
      const bool differs =
          child->is_python && !child->rank_settings.empty() && child->rank_settings != top.rank_settings;
      return is_known(*child) || differs || has_other_rank_below(top, *child);
    });
  }

  bool is_rank(const ProcessInfo& process, const ProcessInfo* rank_above) {
    if (is_known(process)) return true;
    if (!process.is_python) return false;
    if (rank_above != nullptr && (process.rank_settings.empty() || process.rank_settings == rank_above->rank_settings))
      return false;
    const Frames main = main_frames_of(process);
    if (has_other_rank_below(process, process)) return may_start_ranks(main);
    return !is_launcher(main) && !(wait_of(main) == PythonWait::child && may_have_ranks_below(process));
  }

  // A script that starts ranks with multiprocessing has several Python children, and no data loader.
  bool may_have_ranks_below(const ProcessInfo& process) {
    const std::vector<const ProcessInfo*> children = children_of(process);
    return std::ranges::count_if(children, &ProcessInfo::is_python) > 1 &&
           std::ranges::none_of(children,
                                [&](const ProcessInfo* child) { return is_loader_worker(main_frames_of(*child)); });
  }

  void find_ranks(const ProcessInfo& process, const ProcessInfo* rank_above) {
    if (is_rank(process, rank_above)) {
      ranks_.push_back(&process);
      rank_above = &process;
    }
    for (const ProcessInfo* child : children_of(process)) find_ranks(*child, rank_above);
  }

  // A pod may also run TensorBoard or Ray's daemons. Ranks run the script that the known ones do, or that most do.
  void drop_helpers() {
    if (!query_.with_stacks || std::ranges::all_of(ranks_, [&](const ProcessInfo* rank) { return is_known(*rank); }))
      return;
    const auto script_of = [&](const ProcessInfo* process) {
      const Frames main = main_frames_of(*process);
      return main.empty() ? "" : main.back().file;
    };
    std::map<std::string, std::size_t> votes;
    for (const ProcessInfo* process : ranks_) {
      votes[script_of(process)] += is_known(*process) ? kMostProcesses * kMostProcesses
                                   : process->rank    ? kMostProcesses
                                                      : 1;
    }
    const std::string script = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
    const bool has_numbered =
        std::ranges::any_of(ranks_, [](const ProcessInfo* rank) { return rank->rank.has_value(); });
    std::erase_if(ranks_, [&](const ProcessInfo* process) {
      if (is_known(*process)) return false;
      const bool is_numbered_and_unread = (process->rank || process->is_memory_locked) && script_of(process).empty();
      // Where no stack could be read, only its number shows a rank.
      return !is_numbered_and_unread && (script_of(process) != script || (script.empty() && has_numbered));
    });
  }

  std::vector<const SeenProcess*> children_of(const SeenProcess& process) override {
    std::vector<const ProcessInfo*> below{&process.info};
    for (std::size_t i = 0; i < below.size(); ++i) {
      const std::vector<const ProcessInfo*> children = children_of(*below[i]);
      for (auto child = children.rbegin(); child != children.rend() && below.size() <= kMostChildrenRead; ++child) {
        if (std::ranges::count(ranks_, *child) == 0) below.push_back(*child);
      }
    }
    below.erase(below.begin());
    for (const ProcessInfo* child : below) begin_reading(*child);  // so that all are watched at once
    std::vector<const SeenProcess*> seen;
    for (const ProcessInfo* child : below) {
      Reading& reading = begin_reading(*child);
      if (!reading.python.empty()) drop_parents_frames(reading.python.front().frames);
      reading.still_for = readings_.at(process.info.pid).still_for;
      if (!reading.seen) reading.seen = reading.watch->finish(reading.python, {.still_for = reading.still_for}, false);
      seen.push_back(&*reading.seen);
    }
    return seen;
  }

  Inspection inspect(const SeenProcess& process, const std::vector<const Thread*>& threads, bool with_tasks) override {
    const ToolTurn turn(free_tools_);
    return steady_now() < deadline_ ? inspect_process(tools_, process, threads, with_tasks) : Inspection();
  }

  static bool is_uncounted(const ProcessInfo& process, std::uint64_t mask_address) {
    if (mask_address == 0 || process.is_memory_locked) return false;
    return (read_word(process.pid, mask_address, kVariablesTimeLimit).value_or(kCountedEvents) & kCountedEvents) !=
           kCountedEvents;
  }

  void read_rank(const ProcessInfo& process, RankActivity& rank) {
    StackQuery::Rank wanted = is_known(process) ? query_.ranks.at(id_of(process)) : StackQuery::Rank();
    if (wanted.is_skipped) return;
    if (!wanted.still_for) wanted.still_for = query_.still_for;
    Reading& reading = begin_reading(process);
    reading.still_for = wanted.still_for;
    const SeenProcess seen = reading.watch->finish(reading.python, wanted, query_.with_threads);
    rank.stack = describe_rank(seen, wanted.stuck_key, *this);
    rank.stack->is_uncounted = is_uncounted(process, wanted.mask_address);
    if (query_.with_threads) rank.threads = list_threads(seen, rank.stack->key == wanted.stuck_key, *this);
  }

  // Each rank is watched for a while, so they are read side by side.
  void read_ranks() {
    std::atomic<std::size_t> next = 0;
    const auto read_some = [&] {
      for (std::size_t i = next++; i < ranks_.size(); i = next++) read_rank(*ranks_[i], activity_.ranks[i]);
    };
    std::vector<std::future<void>> readers;
    for (std::size_t i = 0; i < std::min(ranks_.size(), kRanksAtOnce); ++i)
      readers.push_back(std::async(std::launch::async | std::launch::deferred, read_some));
    for (std::future<void>& reader : readers) reader.get();
    for (const ProcessInfo* process : ranks_) {
      const std::string& error = readings_.at(process->pid).error;
      if (!error.empty()) activity_.unwatched = "Python stacks are not read: " + error;
    }
  }

  const StackQuery& query_;
  const StackTools& tools_;
  const SteadyTime deadline_;
  std::counting_semaphore<> free_tools_;
  std::map<int, ProcessInfo> processes_;
  std::map<int, int> known_;  // the query's id for each of its ranks, by pid
  std::multimap<int, const ProcessInfo*> children_;
  std::map<int, Reading> readings_;
  std::vector<const ProcessInfo*> ranks_;
  Activity activity_;
};

}  // namespace

Activity read_stacks(const std::vector<int>& pids, const StackQuery& query, const StackTools& tools,
                     Seconds time_limit) {
  Activity activity = StackReader(pids, query, tools, time_limit).read();
  if (query.with_totals && pids.size() <= kMostProcesses) activity.totals = read_totals(pids);
  return activity;
}

}  // namespace whichrank::host
