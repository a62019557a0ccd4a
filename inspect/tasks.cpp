#include "inspect/tasks.h"

#include <algorithm>
#include <chrono>
#include <unordered_set>

#include "inspect/python.h"

namespace whichrank::inspect {
namespace {

using Deadline = std::chrono::steady_clock::time_point;

constexpr std::chrono::seconds kLongestSearch{1};
constexpr std::size_t kMostTasks = 256;
constexpr std::size_t kMostCoroutines = 200'000;
constexpr std::size_t kLongestChain = 1024;
constexpr int kMostWalksOfAList = 3;
// The collector's state is in the main interpreter's, which begins within 100 KB of the start of _PyRuntime.
constexpr Address kRuntimeBytesSearched = 160 << 10;

// PyGC_Head: two links with flags in their low bits, just before the object.
constexpr Address kLinkBytes = 16;
Address next_link(CachedMemory& memory, Address link) { return memory.at(link) & ~Address{3}; }
Address previous_link(CachedMemory& memory, Address link) { return memory.at(link + 8) & ~Address{3}; }

// The heads of the collector's generations, youngest first. They are found by their shape, because their offsets change
// even between patch releases. A list of another kind holds no coroutine, and does no harm.
std::vector<Address> list_heads(Python& python) {
  CachedMemory& memory = python.memory();
  std::vector<Address> heads;
  for (Address head = python.runtime(); head < python.runtime() + kRuntimeBytesSearched; head += sizeof(Address)) {
    const Address first = next_link(memory, head);
    const Address last = previous_link(memory, head);
    if (first == 0 || last == 0 || first == head) continue;
    // Either end will do, because the other may change between two reads.
    if (previous_link(memory, first) == head || next_link(memory, last) == head) heads.push_back(head);
  }
  return heads;
}

// Adds the awaiting objects of a list, newest first. False if the list changed, so that the walk lost its way.
bool walk_list(Python& python, Address head, Deadline deadline, std::vector<Address>& found) {
  CachedMemory& memory = python.memory();
  for (Address link = previous_link(memory, head); link != head; link = previous_link(memory, link)) {
    if (link == 0 || link - python.runtime() < kRuntimeBytesSearched) return false;
    if (found.size() == kMostCoroutines || std::chrono::steady_clock::now() > deadline) break;
    if (python.is_awaiting(link + kLinkBytes)) found.push_back(link + kLinkBytes);
  }
  return true;
}

std::vector<Address> awaiting_objects(Python& python) {
  const Deadline deadline = std::chrono::steady_clock::now() + kLongestSearch;
  std::vector<Address> found;
  for (const Address head : list_heads(python)) {
    for (int walks = 0; walks < kMostWalksOfAList && !walk_list(python, head, deadline, found); ++walks)
      python.memory().forget();
  }
  return found;
}

struct Chain {
  std::vector<Address> suspended;  // outermost first
  Address awaited = 0;
};

Chain chain_from(Python& python, Address outermost) {
  Chain chain{.awaited = outermost};
  while (chain.suspended.size() < kLongestChain && python.is_suspended(chain.awaited)) {
    chain.suspended.push_back(chain.awaited);
    chain.awaited = python.awaited_by(chain.awaited);
  }
  return chain;
}

Task task_of(Python& python, const Chain& chain) {
  Task task{.awaits_task = python.is_task_or_gather(chain.awaited)};
  for (auto object = chain.suspended.rbegin(); object != chain.suspended.rend() && task.frames.size() < kMostFrames;
       ++object)
    task.frames.push_back(python.frame_of(*object));
  return task;
}

}  // namespace

Result<std::vector<Task>> read_tasks(int pid) {
  Result<Python> python = Python::in(pid);
  if (!python) return python.error();
  const std::vector<Address> objects = awaiting_objects(*python);
  std::unordered_set<Address> in_a_task;
  for (Address object : objects) {
    do {
      object = python->awaited_by(object);
    } while (python->is_suspended(object) && in_a_task.insert(object).second);
  }
  std::vector<Task> tasks;
  for (const Address object : objects) {
    if (tasks.size() == kMostTasks) break;
    if (!in_a_task.insert(object).second) continue;
    if (Task task = task_of(*python, chain_from(*python, object)); !task.frames.empty())
      tasks.push_back(std::move(task));
  }
  return tasks;
}

}  // namespace whichrank::inspect
