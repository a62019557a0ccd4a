#pragma once

#include <string_view>

namespace whichrank::diagnosis {

// What kubectl, the kubelet or a shell prints in place of a log that it could not get.
bool is_fetch_error(std::string_view line);

// What kubectl or ssh prints before a log, or in place of an empty one.
bool is_fetch_notice(std::string_view line);

// What a whole file is, if it shows no sign of a job.
struct ToolOutput {
  enum class Kind {
    none,
    tools_error,  // of a tool that fetches logs, by its name; or a pointer to a file that was not fetched
    some_error,   // of any program, so it is the job's if a rule explains it
    listing,      // a table of pods or jobs, or the streams that a tool follows
  };
  Kind kind = Kind::none;
  std::string_view line;  // the error
};

ToolOutput recognise_tool_output(std::string_view whole);

}  // namespace whichrank::diagnosis
