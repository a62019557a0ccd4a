#pragma once

#include "lib/model/counter_file.h"

// Stream markers: the GPU writes a launch's number into the counter file when its stream gets to that launch.
namespace whichrank::profiler {

// Lets the calling thread's CUDA context write to the file's markers. False if it is to have none. For a communicator's
// init, never for a call's path.
bool prepare_markers(counter_file::File& file);

// For a forked child, which cannot use its parent's CUDA context.
void forget_parents_gpu();

// Whether the GPU has written every marker that was queued on this lane.
bool is_lane_reached(const counter_file::File& file, unsigned place, unsigned lane);

// The stream's own lane, or else one with no marker pending, which becomes its own; kLanes if there is none.
unsigned choose_lane(counter_file::File& file, unsigned place, void* stream);

// False if the marker was not queued.
bool queue_marker(unsigned place, unsigned lane, void* stream, std::uint64_t launch);

}  // namespace whichrank::profiler
