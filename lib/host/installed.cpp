#include "lib/host/installed.h"

#include <filesystem>

#include "lib/base/file.h"
#include "lib/base/text.h"

namespace whichrank::host {
namespace {

std::filesystem::path own_folder() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path();
}

}  // namespace

std::string installed_file(std::string_view name) {
  const std::string path = own_folder().parent_path() / "lib/whichrank" / name;
  return ::access(path.c_str(), R_OK) == 0 ? path : "";
}

std::string find_program(std::string_view name) {
  for (const std::string& folder : split(own_folder().native() + ":" + environment("PATH"), ':')) {
    if (std::string path = std::filesystem::path(folder) / name; ::access(path.c_str(), X_OK) == 0) return path;
  }
  return "";
}

}  // namespace whichrank::host
