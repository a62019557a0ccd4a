#include "lib/host/ranks/thread_list.h"

#include <algorithm>

#include "lib/host/ranks/frames.h"
#include "lib/host/ranks/rank_stack.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostThreadsInspected = 64;

std::vector<std::string> texts_of(const Frames& native, const Frames& python) {
  std::vector<std::string> texts;
  for (const Frames* frames : {&native, &python}) {
    for (const Frame& frame : *frames) texts.push_back(text_of(frame, true));
  }
  return texts;
}

std::string title_of(const Thread& thread) {
  if (thread.is_main) return "main thread";
  return thread.name.empty() ? "thread" : "thread " + quoted_name(thread.name);
}

Inspection inspect_whole(const SeenProcess& rank, ProcessSource& source) {
  std::vector<const Thread*> threads;
  for (const Thread& thread : rank.threads) {
    if (threads.size() < kMostThreadsInspected) threads.push_back(&thread);
  }
  return source.inspect(rank, threads, std::ranges::any_of(rank.threads, runs_event_loop, &Thread::frames));
}

}  // namespace

std::vector<ThreadStack> list_threads(const SeenProcess& rank, bool is_stuck, ProcessSource& source) {
  Inspection found = is_stuck && may_be_inspected(rank) ? inspect_whole(rank, source) : Inspection();
  std::vector<ThreadStack> list;
  list.reserve(rank.threads.size());
  for (const Thread& thread : rank.threads)
    list.push_back({title_of(thread), thread.kernel.doing, texts_of(found.native[thread.tid], thread.frames)});
  for (const AsyncTask& task : found.tasks) list.push_back({"asyncio task", "", texts_of({}, task.frames)});
  for (const SeenProcess* child : source.children_of(rank)) {
    const std::string title =
        child->info.is_python ? "child process, " : "child process " + quoted_name(child->name) + ", ";
    for (const Thread& thread : child->threads) {
      if (thread.is_main || !thread.frames.empty())
        list.push_back({title + title_of(thread), thread.kernel.doing, texts_of({}, thread.frames)});
    }
  }
  return list;
}

}  // namespace whichrank::host
