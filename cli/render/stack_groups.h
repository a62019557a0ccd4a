#pragma once

#include "lib/base/result.h"
#include "lib/model/activity.h"

// What `whichrank stacks` shows: each rank in exactly one group, and each pod or member that gave none.
namespace whichrank::cli {

// All empty for the only member of a run.
struct StackOrigin {
  std::string pod;
  std::string member;  // of a run with a shared folder: HOST.PID
  std::string node;
};

struct StackAnswer {
  StackOrigin origin;
  Result<Activity> activity;
};

// For an answer's text, which is untrusted.
Result<Activity> parse_stack_answer(std::string_view text);

struct StackGroup {
  struct Process {
    std::optional<int> rank;
    int pid = 0;
    StackOrigin origin;
  };
  // Threads that have equal frames and do the same, in the processes that have equally many of them.
  struct Threads {
    std::vector<std::string> names;  // in any of those processes; names hold serial numbers, so they may differ
    int count = 0;                   // in each
    std::string doing;
    std::vector<std::string> frames;
    std::vector<Process> only_in;  // empty if every process of the group has them
  };

  std::vector<Process> processes;
  // Where the ranks' waits end, as in Stack. That alone makes the group, since NCCL's and Gloo's own threads differ
  // between ranks that wait alike.
  std::string place;
  std::string detail;
  std::string doing;
  std::vector<Threads> threads;
};

struct JobStacks {
  struct Remark {
    StackOrigin origin;
    std::string text;
  };

  std::vector<StackGroup> groups;  // the smallest first
  std::vector<Remark> unanswered;
  std::vector<Remark> notes;  // what an answer lacks
  int unseen_ranks = 0;       // members of the largest communicator that no answer has

  bool has_threads() const;
};

JobStacks group_stacks(std::vector<StackAnswer> answers);

}  // namespace whichrank::cli
