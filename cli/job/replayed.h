#pragma once

#include "cli/job/verdict.h"

// `diagnose` on a recording.
namespace whichrank::cli {

// A regular file that begins as a recording does, also if it is gzipped.
bool is_recording(const std::string& path);
Result<std::string> read_recording(const std::string& path);

// The verdict at the recording's end. Unless `events_path` is empty, each change of status is written there.
Result<JobVerdict> judge_recording(const diagnosis::Catalogue& catalogue, std::string_view recording, bool quote,
                                   const std::string& events_path);

}  // namespace whichrank::cli
