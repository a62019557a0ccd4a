#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

// The files of /proc. What cannot be read is empty, or 0.
namespace whichrank::host {

std::string proc_file(int pid, std::string_view name);
std::string proc_link(int pid, std::string_view name);

// A thread's `stat` after the command's name, which may hold anything: the state, the parent, and so on.
std::vector<std::string> stat_fields(int pid, int tid);

// The entries whose names are numbers.
std::vector<int> numbers_in(const std::string& folder);

// On the line of a `status` file that begins with `key`.
std::int64_t last_number_of(std::string_view status, std::string_view key);

}  // namespace whichrank::host
