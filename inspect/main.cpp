// Reads a rank that is stuck, and prints one JSON object. Frames are innermost first.
//   --thread TID    "threads": [{"tid", "frames": [{"function", "module", "file", "line"}]}]
//   --tasks         "tasks": [{"frames": [{"function", "file", "line"}], "awaits_task"}], for asyncio
//   --word ADDRESS  "word": the 32 bits at that decimal address, such as the owner of a mutex
// A part that fails is left out, and "error" gives the first cause.

#include <fmt/core.h>

#include <climits>
#include <set>
#include <span>

#include "inspect/tasks.h"
#include "inspect/unwind.h"
#include "lib/base/json.h"
#include "lib/base/text.h"

namespace whichrank::inspect {
namespace {

constexpr std::size_t kMostThreads = 256;  // each may take 256 KiB until it is unwound

struct Request {
  int pid = 0;
  std::set<int> threads;
  bool wants_tasks = false;
  std::optional<Address> word;
};

std::optional<int> parse_id(std::string_view text) {
  const std::int64_t id = parse_int(text).value_or(0);
  return id > 0 && id <= INT_MAX ? std::optional<int>(id) : std::nullopt;
}

Result<Request> parse_request(std::span<char*> arguments) {
  const std::optional<int> pid = arguments.empty() ? std::nullopt : parse_id(arguments[0]);
  if (!pid) return Error{"the first argument must be a process ID"};
  Request request{.pid = *pid};
  for (std::size_t i = 1; i < arguments.size(); ++i) {
    const std::string_view flag = arguments[i];
    const auto value = [&] { return ++i < arguments.size() ? arguments[i] : ""; };
    if (flag == "--tasks") {
      request.wants_tasks = true;
    } else if (flag == "--thread") {
      const std::optional<int> tid = parse_id(value());
      if (!tid) return Error{"--thread needs a thread ID"};
      request.threads.insert(*tid);
    } else if (flag == "--word") {
      const std::int64_t address = parse_int(value()).value_or(-1);
      if (address < 0) return Error{"--word needs a decimal address"};
      request.word = address;
    } else {
      return Error{"unknown argument " + shorten(printable(flag), 80)};
    }
  }
  if (request.threads.size() > kMostThreads) return Error{fmt::format("at most {} threads can be read", kMostThreads)};
  return request;
}

void add_error(Json& answer, const Error& error) { answer.emplace("error", printable(error.message)); }

Json frames_json(const std::vector<Frame>& frames, bool are_native) {
  Json list = Json::array();
  for (const Frame& frame : frames) {
    list.push_back({{"function", frame.function}, {"file", frame.file}, {"line", frame.line}});
    if (are_native) list.back()["module"] = frame.module;
  }
  return list;
}

void add_word(Json& answer, int pid, Address address) {
  std::uint32_t word = 0;
  const std::string bytes = read_memory(pid, address, sizeof word);
  if (bytes.size() < sizeof word)
    return add_error(answer, {fmt::format("cannot read address {} of process {}", address, pid)});
  std::memcpy(&word, bytes.data(), sizeof word);
  answer["word"] = word;
}

void add_threads(Json& answer, int pid, const std::set<int>& threads) {
  std::map<int, Snapshot> snapshots;
  for (const int tid : threads) {
    if (Result<Snapshot> snapshot = take_snapshot(pid, tid)) {
      snapshots[tid] = std::move(*snapshot);
    } else {
      add_error(answer, snapshot.error());
    }
  }
  if (snapshots.empty()) return;
  const auto stacks = unwind(pid, snapshots);
  if (!stacks) return add_error(answer, stacks.error());
  for (const auto& [tid, frames] : *stacks)
    answer["threads"].push_back({{"tid", tid}, {"frames", frames_json(frames, true)}});
}

void add_tasks(Json& answer, int pid) {
  const Result<std::vector<Task>> tasks = read_tasks(pid);
  if (!tasks) return add_error(answer, tasks.error());
  Json& list = answer["tasks"] = Json::array();
  for (const Task& task : *tasks)
    list.push_back({{"frames", frames_json(task.frames, false)}, {"awaits_task", task.awaits_task}});
}

Json answer_to(const Request& request) {
  Json answer = Json::object();
  try {
    if (request.word) add_word(answer, request.pid, *request.word);
    add_threads(answer, request.pid, request.threads);
    if (request.wants_tasks) add_tasks(answer, request.pid);
  } catch (const std::exception& failure) {  // the limit on memory, or on the pod's threads
    add_error(answer, {failure.what()});
  }
  return answer;
}

}  // namespace
}  // namespace whichrank::inspect

int main(int argc, char** argv) {
  using namespace whichrank;
  const auto request = inspect::parse_request(std::span(argv, argc).subspan(1));
  if (!request) {
    fmt::print(stderr,
               "whichrank-inspect: {}; usage: whichrank-inspect PID [--thread TID]... [--tasks] [--word ADDRESS]\n",
               request.error().message);
    return 2;
  }
  fmt::print("{}\n", dump_json(inspect::answer_to(*request)));
}
