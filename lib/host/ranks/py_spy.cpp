#include "lib/host/ranks/py_spy.h"

#include <algorithm>

#include "lib/host/ranks/users_code.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostFramesRead = 256;

// From 0.4.3 py-spy calls a method "Class.method".
std::string without_class(const std::string& name) { return name.substr(name.rfind('.') + 1); }

Thread python_thread_in(const Json& entry) {
  Thread thread{.inner_tid = static_cast<int>(json_int(entry, {"os_thread_id"})),
                .id = static_cast<std::uint64_t>(json_int(entry, {"thread_id"})),
                .name = json_string(entry, {"thread_name"}),
                .holds_gil = json_bool(entry, {"owns_gil"})};
  for (const Json& frame : json_array(entry, {"frames"})) {
    if (thread.frames.size() == kMostFramesRead) thread.frames.pop_back();  // the outermost says what the thread is
    thread.frames.push_back(
        {without_class(json_string(frame, {"name"})), json_string(frame, {"filename"}), json_int(frame, {"line"})});
  }
  return thread;
}

}  // namespace

std::vector<Thread> python_threads_in(const Json& dump, int inner_pid) {
  std::vector<Thread> threads;
  for (const Json& entry : json_array(dump, {})) threads.push_back(python_thread_in(entry));
  if (threads.empty()) return threads;
  // py-spy gives no ids of the kernel's before Python 3.11, and may give no names from 3.14. It lists the oldest last.
  auto main = std::ranges::find(threads, inner_pid, &Thread::inner_tid);
  if (main == threads.end()) main = std::ranges::find(threads, "MainThread", &Thread::name);
  if (main == threads.end()) --main;
  main->is_main = true;
  std::rotate(threads.begin(), main, main + 1);

  const bool is_installed = is_installed_program(threads.front().frames);
  for (Thread& thread : threads) mark_users_frames(thread.frames, is_installed);
  return threads;
}

Result<std::vector<Thread>> read_python_threads(const StackTools& tools, const ProcessInfo& process) {
  const std::string pid = std::to_string(tools.is_confined ? process.inner_pid : process.pid);
  const Result<Json> dump =
      tools.run(kPySpy, {tools.py_spy, "dump", "--nonblocking", "--json", "--full-filenames", "--pid", pid}, process);
  if (!dump) return dump.error();
  return python_threads_in(*dump, process.inner_pid);
}

}  // namespace whichrank::host
