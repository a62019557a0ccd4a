#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "lib/evidence/log/origin.h"
#include "lib/model/digest.h"

namespace whichrank::diagnosis {

// Who writes to one pod's output: its ranks, processes and hosts. It learns late what an early line meant, because a
// launcher pairs process ids with ranks only as it exits.
class ProcessRegistry {
 public:
  explicit ProcessRegistry(std::size_t most_entries) : most_entries_(most_entries) {}

  void see(const Origin& origin, std::optional<int> task);
  void see_worker(int rank, int local_rank);
  void see_process(int pid, std::optional<int> rank);
  void see_stopped(int pid);
  void see_launcher() { tasks_are_ranks_ = false; }
  void see_waiting(int rank) { waiting_.insert(rank); }
  void see_world(int at_least);
  void see_address(const Origin& origin, const std::string& interface, const std::string& address);

  // For a new epoch. The ranks stay where they are.
  void forget_failures();

  bool knows(int rank) const { return ranks_.contains(rank); }

  // Gives the observation its global rank, if that can be known.
  void identify(Observation& observation, std::optional<int> task) const;
  void describe(Digest& digest) const;

  // "[rank0]:" alone is torchrun's prefix here, not PyTorch's.
  bool role_is_named_rank() const { return role_is_named_rank_; }

 private:
  // A sparse bitmap: cheap to add to, and small even if every rank is in it.
  class Ranks {
   public:
    void insert(int rank);
    bool contains(int rank) const;
    std::vector<int> list() const;

   private:
    std::map<int, std::uint64_t> blocks_;
  };

  struct Address {
    std::string address;
    std::optional<int> pid;
  };

  Process* process(int pid);

  std::size_t most_entries_;
  Ranks ranks_;
  Ranks waiting_;
  Ranks tasks_;
  bool tasks_are_ranks_ = true;
  bool role_is_named_rank_ = false;
  std::set<int> first_ranks_;  // rank less local rank; more than one if several nodes share the log
  int last_local_rank_ = 0;
  int world_size_ = 0;
  std::map<int, Process> processes_;
  std::set<std::string, std::less<>> hosts_;
  std::map<std::pair<std::string, std::string>, Address> interfaces_;
  std::string repeated_host_;
};

}  // namespace whichrank::diagnosis
