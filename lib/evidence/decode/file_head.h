#pragma once

#include <string_view>

// What the first bytes of a file show it to be.
namespace whichrank::diagnosis {

// A log has holes of zeros if it was truncated while it was written.
bool has_holes(std::string_view head);

// A core file holds the words of every error that its program could print.
bool is_binary(std::string_view head);

// HTML or XML, such as a login page that was saved in place of a log.
bool is_markup(std::string_view head);

// Of `whichrank run --record`, also if it has lost its first line.
bool is_recording_head(std::string_view head);

}  // namespace whichrank::diagnosis
