#pragma once

#include <cstdlib>

#include "lib/base/file.h"

namespace whichrank::diagnosis {

inline constexpr const char* kTemporaryFolderIsFull = "the folder for temporary files is full; set TMPDIR";

// A file in $TMPDIR that goes when it is closed.
inline Result<Descriptor> open_nameless_file() {
  const std::string folder = environment("TMPDIR").empty() ? "/tmp" : environment("TMPDIR");
  std::string path = folder + "/whichrank-XXXXXX";
  Descriptor file(::mkstemp(path.data()));
  if (!file) return system_error("write in", folder);
  ::unlink(path.c_str());
  return file;
}

}  // namespace whichrank::diagnosis
