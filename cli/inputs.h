#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/file.h"
#include "lib/base/result.h"

namespace whichrank::cli {

// A file, a pipe or a member of an archive.
struct Input {
  std::string path;  // "-" is standard input; a member's starts with its archive's
  std::string pod;
  std::uint64_t size = 0;

  std::shared_ptr<Descriptor> file;     // a pipe, which can be opened only once, or the file that holds the member
  std::optional<std::uint64_t> offset;  // of the member in `file`
  std::string head;                     // what has been read from the pipe already

  // The shell command that prints it, unless it is a plain file. Empty for a pipe, which cannot be read again.
  std::optional<std::string> print_command;

  std::string name() const { return path == "-" ? "stdin" : path; }
};

// Reads an input from its start.
class InputReader {
 public:
  explicit InputReader(const Input& input);

  // The next piece, valid until the next call, and empty at the end.
  Result<std::string_view> next();

 private:
  const Input& input_;
  Descriptor opened_;
  std::string buffer_;
  std::uint64_t done_ = 0;
  bool gave_head_ = false;
};

struct Inputs {
  std::vector<Input> files;          // each pod's together, oldest first
  std::vector<std::string> skipped;  // what is no evidence, and why
  std::vector<std::string> unread;   // what may have been evidence, and why it could not be read
};

// Every file at or below `paths`, with archives opened. A path that the user named must exist.
Result<Inputs> find_inputs(const std::vector<std::string>& paths);

}  // namespace whichrank::cli
