#pragma once

#include <span>

#include "lib/model/activity.h"

namespace whichrank::host {

// Of the processes of a pod's job, among `pids`. Empty if there is none, or if one's open files cannot be read.
std::optional<ProcessTotals> read_totals(std::span<const int> pids);

// Whether a process that has this file open may be using a GPU.
bool is_gpu_device(std::string_view path);

}  // namespace whichrank::host
