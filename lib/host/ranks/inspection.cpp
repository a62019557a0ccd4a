#include "lib/host/ranks/inspection.h"

#include <algorithm>

#include "lib/host/ranks/users_code.h"

namespace whichrank::host {
namespace {

Frames inspected_frames(const Json& entry) {
  Frames frames;
  for (const Json& frame : json_array(entry, {"frames"})) {
    frames.push_back({json_string(frame, {"function"}), json_string(frame, {"file"}), json_int(frame, {"line"}),
                      json_string(frame, {"module"})});
  }
  return frames;
}

bool is_interpreter_loop(const Frame& frame) {
  return frame.function.starts_with("_PyEval_Eval") || frame.function.starts_with("_TAIL_CALL_");
}

}  // namespace

Inspection inspect_process(const StackTools& tools, const SeenProcess& process,
                           const std::vector<const Thread*>& threads, bool with_tasks) {
  const auto id_of = [&](const Thread* thread) { return tools.is_confined ? thread->inner_tid : thread->tid; };
  std::vector<std::string> command{tools.inspector,
                                   std::to_string(tools.is_confined ? process.info.inner_pid : process.info.pid)};
  for (const Thread* thread : threads) {
    if (thread->tid > 0) command.insert(command.end(), {"--thread", std::to_string(id_of(thread))});
  }
  if (with_tasks) command.emplace_back("--tasks");
  const Result<Json> answer = tools.run(kInspector, command, process.info);
  Inspection found;
  if (!answer) return found;

  for (const Json& entry : json_array(*answer, {"threads"})) {
    const auto thread = std::ranges::find(threads, json_int(entry, {"tid"}), id_of);
    Frames frames = inspected_frames(entry);
    if (thread == threads.end() || frames.empty()) continue;
    frames.erase(std::ranges::find_if(frames, is_interpreter_loop), frames.end());
    mark_users_native_frames(frames);
    found.native[(*thread)->tid] = std::move(frames);
  }
  for (const Json& entry : json_array(*answer, {"tasks"})) {
    AsyncTask& task = found.tasks.emplace_back(AsyncTask{inspected_frames(entry), json_bool(entry, {"awaits_task"})});
    for (Frame& frame : task.frames) frame.function.erase(0, frame.function.rfind('.') + 1);
    mark_users_frames(task.frames, is_installed_program(process.main().frames));
  }
  return found;
}

}  // namespace whichrank::host
