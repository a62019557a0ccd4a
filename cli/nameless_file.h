#pragma once

#include <memory>

#include "lib/base/file.h"
#include "lib/evidence/exports/block_store.h"

namespace whichrank::cli {

inline constexpr const char* kTemporaryFolderIsFull = "the folder for temporary files is full; set TMPDIR";

// A file in $TMPDIR that goes when it is closed.
Result<Descriptor> open_nameless_file();

// Keeps its blocks in such a file.
Result<std::unique_ptr<diagnosis::BlockStore>> open_block_file();

}  // namespace whichrank::cli
