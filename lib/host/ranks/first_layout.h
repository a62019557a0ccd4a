#pragma once

#include <vector>

#include "lib/base/file.h"
#include "lib/model/counter_file.h"

// Reads the counts of a plugin from before stream markers, for a job that outlives an upgrade.
namespace whichrank::host::first_layout {

// All zeros if the file has another layout.
counter_file::Header read_header(const Descriptor& file);

// Empty if the file is too short.
std::vector<counter_file::Communicator> read_communicators(const Descriptor& file, std::size_t count);

}  // namespace whichrank::host::first_layout
