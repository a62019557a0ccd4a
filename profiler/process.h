#pragma once

#include <dlfcn.h>

#include <cstddef>

#include "lib/model/counter_file.h"

// What the plugin learns of the process that loaded it. None of this is on a call's path.
namespace whichrank::profiler {

// The first loaded library whose path has `part`, or null.
void* loaded_library(const char* part);

template <typename Function>
Function* function_in(void* library, const char* name) {
  return library == nullptr ? nullptr : reinterpret_cast<Function*>(::dlsym(library, name));
}

// Whether the job would have had a profiler library, or was told to have none, without us. `library` is that
// profiler's handle, or null if there is none to load.
bool has_other_profiler(void*& library);

// The network plugin, if it has a profiler of its own; or null.
void* network_profiler();

// Whether this release of NCCL or RCCL is known to crash with any profiler.
bool is_unsafe_release();

// The global rank that a launcher gave it, or -1.
int rank_in_environment();

// The PCI address of the calling thread's GPU. Leaves `address` alone if that is not known.
void current_gpu(char* address, std::size_t size);

// This process's file, mapped and locked; null if it cannot be had.
counter_file::File* open_counter_file(counter_file::Mode mode);

}  // namespace whichrank::profiler
