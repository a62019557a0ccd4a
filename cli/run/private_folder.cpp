#include "cli/run/private_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/host/logs/log_files.h"

namespace whichrank::cli {
namespace {

// Made only once the folder is locked, so that a folder that is just being made is not taken for an abandoned one.
constexpr const char* kLockedMark = "/locked";

// Empty if another process holds the lock.
Descriptor lock_folder(const std::string& path) {
  Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
  return folder && ::flock(folder.get(), LOCK_EX | LOCK_NB) == 0 ? std::move(folder) : Descriptor();
}

}  // namespace

Result<PrivateFolder> make_private_folder() {
  std::string path = std::string(kPrivateFolderStem) + "XXXXXX";
  if (::mkdtemp(path.data()) == nullptr) return system_error("make a folder in", "/dev/shm");
  Descriptor lock = lock_folder(path);
  if (lock) std::ignore = write_file(path + kLockedMark, "");
  return PrivateFolder{std::move(path), std::move(lock)};
}

void remove_private_folder(const std::string& path) {
  std::error_code ignored;
  if (!path.empty()) std::filesystem::remove_all(path, ignored);
}

void remove_abandoned_folders() {
  for (const std::string& mark : host::expand_glob(std::string(kPrivateFolderStem) + "*" + kLockedMark)) {
    const std::string path = std::filesystem::path(mark).parent_path();
    const Descriptor lock = lock_folder(path);
    struct stat status{};
    if (lock && ::fstat(lock.get(), &status) == 0 && status.st_uid == ::geteuid()) remove_private_folder(path);
  }
}

}  // namespace whichrank::cli
