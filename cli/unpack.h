#pragma once

#include "cli/inputs.h"

namespace whichrank::cli {

// docs/diagnosis.md states these.
inline constexpr int kMaxArchiveDepth = 3;
inline constexpr std::size_t kMaxArchiveMembers = 100'000;
inline constexpr std::uint64_t kMaxUnpackedBytes = std::uint64_t{32} << 30;

// Replaces each archive and compressed file by what it holds. A lone gzip file stays: it is expanded as it is read.
// Members go into one nameless temporary file, so their names are never used as paths.
void unpack(Inputs& inputs);

}  // namespace whichrank::cli
