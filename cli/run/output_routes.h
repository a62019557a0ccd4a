#pragma once

#include <array>
#include <vector>

#include "cli/run/helper.h"

namespace whichrank::cli {

// Where the watcher can read one of the job's outputs.
struct OutputTap {
  enum class Kind {
    unread,  // a terminal, a socket or a device
    file,    // the job writes to it directly
    ring,    // a pipe or /dev/null, through the relay
  };

  Kind kind = Kind::unread;
  Descriptor descriptor{-1};  // of the file, or of the OutputRing
  std::uint64_t start = 0;    // of the job's output in the file
};

// Decides how standard output and error get where they were going. Only a pipe cannot be read from the side, so only a
// pipe gets the relay. If that cannot start, the job keeps its own, unread.
class OutputRoutes {
 public:
  // `has_other_readers`: a verdict goes somewhere besides our standard error, to another member or to a file.
  explicit OutputRoutes(bool has_other_readers);

  // What the job gets as standard output and error, or -1 for ours.
  std::array<int, 2> for_job() const;
  // Standard output's and then standard error's, or one for both if they go to one place.
  const std::vector<OutputTap>& taps() const { return taps_; }

  // Once the job and the watcher have their descriptors, ours would only hold the files open.
  void close();

  // Returns when all that the job has written has been passed on.
  void flush() const;

 private:
  bool start_relay(const std::vector<int>& outputs);

  std::vector<OutputTap> taps_;
  std::array<Descriptor, 2> pipes_;  // the job's ends, by tap
  Helper relay_;
};

}  // namespace whichrank::cli
