#include "inspect/unwind.h"

#include <fmt/core.h>

#include "inspect/modules.h"
#include "inspect/source.h"

namespace whichrank::inspect {
namespace {

struct Unwinding {
  const Modules& modules;
  const Snapshot* snapshot = nullptr;
  std::vector<Frame> frames;
  std::map<Address, std::vector<Frame>> known;  // threads share most of their frames, and a lookup is slow
};

bool read_stack_word(Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* argument) {
  const Unwinding& unwinding = *static_cast<Unwinding*>(argument);
  const std::string& stack = unwinding.snapshot->stack;
  const Address offset = address - unwinding.snapshot->stack_start;
  if (offset > stack.size() || stack.size() - offset < sizeof *word) return false;
  std::memcpy(word, stack.data() + offset, sizeof *word);
#ifdef __aarch64__
  // Pointer authentication signs a return address in its top 16 bits, and libdw leaves them in.
  if (const Address plain = *word << 16 >> 16; unwinding.modules.at(plain)) *word = plain;
#endif
  return true;
}

bool set_registers(Dwfl_Thread* thread, void* argument) {
  const Snapshot& snapshot = *static_cast<Unwinding*>(argument)->snapshot;
  for (const auto& [number, value] : snapshot.registers) {
    if (!dwfl_thread_state_registers(thread, number, 1, &value)) return false;
  }
  dwfl_thread_state_register_pc(thread, snapshot.pc);
  return true;
}

int add_frames(Dwfl_Frame* state, void* argument) {
  Unwinding& unwinding = *static_cast<Unwinding*>(argument);
  Dwarf_Addr pc = 0;
  bool is_exact = false;
  if (!dwfl_frame_pc(state, &pc, &is_exact)) return DWARF_CB_ABORT;
  if (!is_exact) --pc;  // a return address, which may belong to the line after the call
  std::vector<Frame>& frames = unwinding.known[pc];
  if (frames.empty()) {
    const Module* module = unwinding.modules.at(pc);
    frames = module ? frames_at(*module, pc) : std::vector<Frame>(1);
  }
  for (const Frame& frame : frames) {
    unwinding.frames.push_back(frame);
    if (unwinding.frames.size() == kMostFrames) return DWARF_CB_ABORT;
  }
  return DWARF_CB_OK;
}

constexpr Dwfl_Thread_Callbacks kFromSnapshot{.next_thread = [](Dwfl*, void*, void**) { return 0; },
                                              .get_thread =
                                                  [](Dwfl*, pid_t, void* unwinding, void** for_thread) {
                                                    *for_thread = unwinding;
                                                    return true;
                                                  },
                                              .memory_read = read_stack_word,
                                              .set_initial_registers = set_registers};

}  // namespace

Result<std::map<int, std::vector<Frame>>> unwind(int pid, const std::map<int, Snapshot>& snapshots) {
  const Result<Modules> modules = Modules::of(pid);
  if (!modules) return modules.error();
  Unwinding unwinding{*modules};
  if (!dwfl_attach_state(modules->session(), nullptr, pid, &kFromSnapshot, &unwinding))
    return Error{fmt::format("cannot unwind process {}: {}", pid, dwfl_errmsg(-1))};
  std::map<int, std::vector<Frame>> stacks;
  for (const auto& [tid, snapshot] : snapshots) {
    unwinding.snapshot = &snapshot;
    // An error only says that the frames end early.
    dwfl_getthread_frames(modules->session(), tid, add_frames, &unwinding);
    stacks[tid] = std::exchange(unwinding.frames, {});
  }
  return stacks;
}

}  // namespace whichrank::inspect
