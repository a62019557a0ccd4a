#pragma once

#include "lib/host/ranks/threads.h"

// Which frames of a live process are the user's own.
namespace whichrank::host {

// By its main thread: all of the program was installed with pip, so its own code is among the packages.
bool is_installed_program(const Frames& main);

void mark_users_frames(Frames& python, bool is_installed);
void mark_users_native_frames(Frames& native);

bool has_users_frame(const Frames& frames);

// The innermost frame of a package that the user's script has called, and that may be the trainer itself. Null if the
// script has called only Python's library or a framework.
const Frame* installed_frame_inside_users(const Frames& python);

}  // namespace whichrank::host
