#pragma once

#include "lib/host/ranks/threads.h"
#include "lib/model/activity.h"

// What Python's frames say of a thread.
namespace whichrank::host {

enum class PythonWait : std::uint8_t {
  unknown,
  peers,    // in a call of torch.distributed
  leaving,  // the job, so it waits for nobody who is still working
  gpu,
  event_loop,  // of asyncio, with nothing to run
  request,     // in a server's loop, with none in hand
  backward,    // for autograd
  loader,      // for its workers
  pool,        // for a future, or a pool's result
  child,       // for a process, or for what one sends
  thread,      // for a queue, an event or a thread's end
  io,          // on a socket of its own
};

PythonWait wait_of(const Frames& frames);

// The outermost of the frames of torch.distributed, which is the call that the user knows.
std::string peer_call_of(const Frames& frames);

Stack::Work work_of(const Frames& frames);

bool joins_thread(const Frames& frames);
bool runs_command(const Frames& frames);
// The package `filelock` tries again and again, so the kernel shows only a sleep.
bool polls_file_lock(const Frames& frames);
bool is_in_loader(const Frames& frames);
bool is_fetching_data(const Frames& frames);
bool is_loader_worker(const Frames& frames);
bool is_in_training_step(const Frames& frames);
bool runs_event_loop(const Frames& frames);
bool is_started_by_python(const Frames& frames);
// It is a pool's thread or process, and has a call in hand.
bool works_for_pool(const Frames& frames);
// It is a pool's thread, and has none.
bool is_spare(const Frames& frames);

bool is_launcher(const Frames& main);
// Lightning's first rank starts the others.
bool may_start_ranks(const Frames& main);

// Of an asyncio task.
bool awaits_timer(const Frames& task);
bool awaits_queue(const Frames& task);

// A forked process still shows where its parent started it.
void drop_parents_frames(Frames& main);

// "load (data.py:41)", or "read (libc.so.6)" for a native frame without a line.
std::string text_of(const Frame& frame, bool with_folder);
// A name that the job chose, made fit to show.
std::string quoted_name(std::string_view name);

}  // namespace whichrank::host
