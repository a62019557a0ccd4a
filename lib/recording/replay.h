#pragma once

#include <functional>

#include "lib/judge/job_judge.h"

namespace whichrank::recording {

struct ReplayHooks {
  std::function<void(judge::JobMemory&)> before_judge = [](auto&) {};  // for each new JobJudge
  std::function<void(const judge::JobStatus&, const Now&)> on_status = [](const auto&, const auto&) {};
};

struct Replayed {
  judge::JobStatus status;  // the last
  Now now;
  bool is_final = false;           // the recording goes on to the end of the command
  bool is_damaged = false;         // lines were skipped that followed a bad one
  std::vector<std::string> notes;  // what is missing from it
};

// Gives a recording to new judges. For untrusted input: what follows a damaged line is skipped, up to the next part.
// Without `quote`, the judges get none of the words of logs and stacks.
Result<Replayed> replay(const diagnosis::Catalogue& catalogue, std::string_view recording, bool quote = true,
                        const ReplayHooks& hooks = {});

}  // namespace whichrank::recording
