#pragma once

#include <string>

#include "cli/run/output_routes.h"
#include "lib/model/output_ring.h"

namespace whichrank::cli {

// Reads one of the job's outputs from the side, so the job never waits for it.
class TapReader {
 public:
  explicit TapReader(const OutputTap& tap);

  bool is_readable() const { return file_ || ring_ != nullptr; }
  bool is_file() const { return static_cast<bool>(file_); }

  // The next bytes; empty if there are none yet.
  std::string read();

  // Leaves only the last `bytes` of what has been written to be read.
  void skip_to_last(std::uint64_t bytes);
  std::uint64_t skipped() const { return skipped_; }
  std::uint64_t position() const { return position_; }
  std::uint64_t end() const;

  // Whether a line that we write now would begin at the start of a line. Any thread may ask.
  bool is_at_line_start() const;

 private:
  std::string read_ring();

  Descriptor file_;
  const OutputRing* ring_ = nullptr;  // mapped until the process ends
  std::uint64_t position_ = 0;
  std::uint64_t skipped_ = 0;
};

}  // namespace whichrank::cli
