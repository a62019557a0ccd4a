// Prints what the watcher would learn of some processes: it reads their stacks, and then again as those of stuck ranks.
// usage: read_stacks PID...

#include <fmt/core.h>

#include <span>

#include "lib/host/ranks/stack_reader.h"

int main(int argc, char** argv) {
  using namespace whichrank;
  std::vector<int> pids;
  for (const char* pid : std::span(argv, argc).subspan(1)) pids.push_back(std::stoi(pid));
  const host::StackTools tools{.py_spy = PY_SPY, .inspector = INSPECTOR, .time_limit = 30s};
  const Activity first = host::read_stacks(pids, {}, tools, 60s);
  StackQuery query{.with_threads = true};
  for (const RankActivity& rank : first.ranks) query.ranks[rank.pid].stuck_key = rank.stack.value().key;
  const Activity second = host::read_stacks(pids, query, tools, 60s);
  fmt::print("{}\n", dump_json(Json::array({to_json(first, SIZE_MAX), to_json(second, SIZE_MAX)})));
}
