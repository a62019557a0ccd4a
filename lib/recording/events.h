#pragma once

#include "lib/judge/status.h"

namespace whichrank::recording {

// Turns one judge's statuses into the lines of `--events`.
class EventLines {
 public:
  // A line of JSON with its line end; or "" if only times and counts have changed.
  std::string next(const judge::JobStatus& status, const Now& now);

 private:
  std::string last_key_;
};

}  // namespace whichrank::recording
