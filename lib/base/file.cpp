#include "lib/base/file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <system_error>

#include "lib/base/text.h"

namespace whichrank {

Error system_error(std::string_view action, std::string_view path) {
  const std::string reason = std::generic_category().message(errno);
  return {fmt::format("cannot {} {}: {}", action, printable(path), reason)};
}

Result<std::string> read_file(const std::string& path, std::size_t limit) {
  const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) return system_error("read", path);
  std::string content;
  if (struct stat status{}; ::fstat(file.get(), &status) == 0)
    content.reserve(std::min<std::size_t>(status.st_size, limit));
  std::array<char, 16384> buffer;
  while (content.size() <= limit) {
    const ssize_t count = ::read(file.get(), buffer.data(), buffer.size());
    if (count == 0) return content;
    if (count < 0 && errno != EINTR) return system_error("read", path);
    if (count > 0) content.append(buffer.data(), count);
  }
  return Error{fmt::format("{} is larger than the limit of {} bytes", printable(path), limit)};
}

Result<> write_file(const std::string& path, std::string_view content) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644));
  if (!file) return system_error("write", path);
  while (!content.empty()) {
    const ssize_t count = ::write(file.get(), content.data(), content.size());
    if (count < 0 && errno != EINTR) return system_error("write", path);
    if (count > 0) content.remove_prefix(count);
  }
  return {};
}

std::string environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

}  // namespace whichrank
