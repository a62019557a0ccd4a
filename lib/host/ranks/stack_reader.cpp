#include "lib/host/ranks/stack_reader.h"

#include <algorithm>
#include <set>

#include "lib/host/ranks/frames.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostProcesses = 1024;
constexpr std::size_t kMostRanks = 64;
constexpr int kMostWorkersRead = 16;  // of one rank
constexpr Seconds kVariablesTimeLimit = 1s;
constexpr int kTries = 2;  // a process that is not paused can change under py-spy

class StackReader {
 public:
  StackReader(const std::vector<int>& pids, const StackQuery& query, const PySpy& spy, Seconds time_limit)
      : query_(query), spy_(spy), deadline_(steady_now() + time_limit) {
    for (const int pid : pids) {
      if (processes_.size() == kMostProcesses) break;
      if (auto process = read_process(pid)) processes_.emplace(pid, *std::move(process));
    }
    for (const auto& [pid, process] : processes_) children_.emplace(process.parent, &process);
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
    for (const ProcessInfo* process : ranks_) {
      RankActivity& rank = activity_.ranks.emplace_back(
          RankActivity{.pid = process->inner_pid, .rank = process->rank, .runs = process->runs});
      if (query_.with_stacks) rank.stack = stack_of(*process);
    }
    return std::move(activity_);
  }

 private:
  bool is_known(const ProcessInfo& process) const { return query_.ranks.contains(process.inner_pid); }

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

  const std::vector<PythonThread>& threads_of(const ProcessInfo& process) {
    const auto [entry, is_new] = threads_.try_emplace(process.pid);
    if (process.is_memory_locked) {
      errors_[process.pid] = "a process holds its memory's lock in the kernel";
      return entry->second;
    }
    for (int attempt = 0; is_new && process.is_python && attempt < kTries && steady_now() < deadline_; ++attempt) {
      Result<std::vector<PythonThread>> threads = spy_.dump(process);
      if (threads) return entry->second = *std::move(threads);
      errors_[process.pid] = threads.error().message;
    }
    return entry->second;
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
    const PythonThread* main = lead_thread(threads_of(process), 0);
    if (has_other_rank_below(process, process)) return main != nullptr && may_start_ranks(*main);
    if (main == nullptr) return true;
    const bool has_workers = std::ranges::count_if(children_of(process), &ProcessInfo::is_python) > 1;
    return !is_launcher(*main) && !(has_workers && waits_for_child(*main));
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
    if (!query_.with_stacks) return;
    const auto script_of = [&](const ProcessInfo* process) {
      const std::vector<PythonThread>& threads = threads_of(*process);
      const auto main = std::ranges::find_if(threads, &PythonThread::is_main);
      return main == threads.end() || main->frames.empty() ? "" : main->frames.back().file;
    };
    std::map<std::string, std::size_t> votes;
    for (const ProcessInfo* process : ranks_) {
      votes[script_of(process)] += is_known(*process) ? kMostProcesses * kMostProcesses
                                   : process->rank    ? kMostProcesses
                                                      : 1;
    }
    if (votes.empty()) return;
    const std::string script = std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; })->first;
    std::erase_if(ranks_, [&](const ProcessInfo* process) {
      const bool is_numbered_and_unread = (process->rank || process->is_memory_locked) && script_of(process).empty();
      return !is_known(*process) && !is_numbered_and_unread && script_of(process) != script;
    });
  }

  Stack own_stack(const ProcessInfo& process, const PythonThread* thread) const {
    // py-spy's ids of threads are ours only in our own PID namespace.
    const bool is_ours = thread != nullptr && thread->inner_tid > 0 && process.pid == process.inner_pid;
    return describe_stack(thread, read_kernel_state(process.pid, is_ours ? thread->inner_tid : process.pid));
  }

  Stack stack_of(const ProcessInfo& process) {
    const auto known = query_.ranks.find(process.inner_pid);
    const PythonThread* thread = lead_thread(threads_of(process), known == query_.ranks.end() ? 0 : known->second);
    if (thread == nullptr && errors_.contains(process.pid))
      activity_.unwatched = "Python stacks are not read: " + errors_[process.pid];
    Stack stack = own_stack(process, thread);
    if (!stack.in_loader || stack.state == Stack::State::frozen) return stack;

    // The other workers have filled their queues by now, and wait for the rank.
    int read = 0;
    std::vector<const ProcessInfo*> workers = children_of(process);
    for (std::size_t i = 0; i < workers.size() && read < kMostWorkersRead; ++i) {
      const ProcessInfo& worker = *workers[i];
      if (!worker.is_python || std::ranges::count(ranks_, &worker) > 0) continue;
      ++read;
      for (const ProcessInfo* child : children_of(worker)) workers.push_back(child);  // a fork server's
      const PythonThread* fetching = lead_thread(threads_of(worker), 0);
      if (fetching == nullptr || !is_fetching_data(*fetching)) continue;
      stack = own_stack(worker, fetching);
      stack.in_loader_worker = true;
      break;
    }
    return stack;
  }

  const StackQuery& query_;
  const PySpy& spy_;
  const SteadyTime deadline_;
  std::map<int, ProcessInfo> processes_;
  std::multimap<int, const ProcessInfo*> children_;
  std::map<int, std::vector<PythonThread>> threads_;
  std::map<int, std::string> errors_;
  std::vector<const ProcessInfo*> ranks_;
  Activity activity_;
};

}  // namespace

Activity read_stacks(const std::vector<int>& pids, const StackQuery& query, const PySpy& spy, Seconds time_limit) {
  return StackReader(pids, query, spy, time_limit).read();
}

}  // namespace whichrank::host
