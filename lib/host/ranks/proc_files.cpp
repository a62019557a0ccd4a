#include "lib/host/ranks/proc_files.h"

#include <fmt/core.h>

#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::host {

std::string proc_file(int pid, std::string_view name) {
  return read_file(fmt::format("/proc/{}/{}", pid, name)).value_or("");
}

std::string proc_link(int pid, std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink(fmt::format("/proc/{}/{}", pid, name), ignored);
}

std::vector<std::string> stat_fields(int pid, int tid) {
  const std::string stat = proc_file(pid, fmt::format("task/{}/stat", tid));
  const std::size_t end = stat.rfind(')');
  return end == std::string::npos ? std::vector<std::string>() : split(stat.substr(end + 1), ' ');
}

std::vector<int> numbers_in(const std::string& folder) {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error);
       !error && entry != std::filesystem::directory_iterator(); entry.increment(error)) {
    if (const auto number = parse_int(entry->path().filename().native())) numbers.push_back(static_cast<int>(*number));
  }
  return numbers;
}

std::int64_t last_number_of(std::string_view status, std::string_view key) {
  const std::size_t start = status.find(fmt::format("\n{}:", key));
  if (start == std::string_view::npos) return 0;
  const std::string_view line = trim(status.substr(start + 1, status.find('\n', start + 1) - start - 1));
  return parse_int(line.substr(line.find_last_of(" \t") + 1)).value_or(0);
}

}  // namespace whichrank::host
