// CPython's objects, read from outside while the interpreter runs. Any pointer may be stale, so every read is bounded.
#pragma once

#include <string>

#include "inspect/frame.h"
#include "inspect/memory.h"
#include "lib/base/result.h"

namespace whichrank::inspect {

struct PythonLayout;

class Python {
 public:
  // CPython 3.11 to 3.14, with the GIL.
  static Result<Python> in(int pid);

  Address runtime() const { return runtime_; }
  CachedMemory& memory() { return memory_; }

  // Whether it is a coroutine or an asynchronous generator, and is suspended in an `await`.
  bool is_awaiting(Address object);
  // Whether it is a coroutine or a generator of either kind, and is suspended.
  bool is_suspended(Address object);
  // What a suspended object waits for, without the iterators that `await` puts between them; or 0.
  Address awaited_by(Address suspended);
  Frame frame_of(Address suspended);
  bool is_task_or_gather(Address object);

 private:
  explicit Python(int pid) : memory_(pid) {}

  Address type_of(Address object);
  std::string name_of_type(Address type);
  std::string text_of(Address string);
  int line_at(Address code, Address instruction);

  CachedMemory memory_;
  const PythonLayout* layout_ = nullptr;
  Address runtime_ = 0;
  Address coroutine_type_ = 0;
  Address generator_type_ = 0;
  Address async_generator_type_ = 0;
};

}  // namespace whichrank::inspect
