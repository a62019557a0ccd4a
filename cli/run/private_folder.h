#pragma once

#include <string>

#include "lib/base/file.h"

// Each run has a folder of its own in /dev/shm, for the plugin's counters and for `top`.
namespace whichrank::cli {

inline constexpr const char* kPrivateFolderStem = "/dev/shm/whichrank-run.";

struct PrivateFolder {
  std::string path;
  Descriptor lock;  // held for as long as the run lives
};

Result<PrivateFolder> make_private_folder();

// Does nothing for "".
void remove_private_folder(const std::string& path);

// Those of runs whose processes were all killed at once, as by scancel.
void remove_abandoned_folders();

}  // namespace whichrank::cli
