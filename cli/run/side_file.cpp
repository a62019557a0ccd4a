#include "cli/run/side_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "cli/run/run_folder.h"
#include "lib/base/text.h"
#include "lib/recording/recorder.h"

namespace whichrank::cli {
namespace {

std::optional<std::int64_t> descriptor_named_by(std::string_view path) {
  if (path == "/dev/stdout") return STDOUT_FILENO;
  if (path == "/dev/stderr") return STDERR_FILENO;
  for (const std::string_view folder : {"/dev/fd/", "/proc/self/fd/"}) {
    if (path.starts_with(folder)) return parse_int(path.substr(folder.size()));
  }
  return std::nullopt;
}

}  // namespace

SideFileName side_file_named(const std::string& path) {
  const std::optional<std::int64_t> descriptor = descriptor_named_by(path);
  return {path, Descriptor(descriptor ? ::fcntl(static_cast<int>(*descriptor), F_DUPFD_CLOEXEC, 0) : -1)};
}

SideFile::SideFile(const SideFileName& name, bool is_replaced_whole, std::string writer)
    : name_(name),
      is_replaced_whole_(is_replaced_whole),
      writer_(std::move(writer)),
      thread_(std::bind_front(&SideFile::write_pending, this)) {}

void SideFile::append(std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (has_failed_ || bytes.empty()) return;
  pending_ += bytes;
  if (pending_.size() > recording::kLargestRecording) {
    has_failed_ = true;
    problem_ = "cannot write " + printable(name_.path) + ": it takes no data";
  }
  changed_.notify_all();
}

void SideFile::replace(std::string bytes) {
  const std::lock_guard lock(mutex_);
  if (has_failed_) return;
  pending_ = std::move(bytes);
  replaces_ = true;
  changed_.notify_all();
}

void SideFile::flush(SteadyTime deadline) {
  std::unique_lock lock(mutex_);
  changed_.wait_for(lock, deadline - steady_now(),
                    [&] { return has_failed_ || (pending_.empty() && !replaces_ && !is_writing_); });
}

std::string SideFile::take_problem() {
  const std::lock_guard lock(mutex_);
  return std::exchange(problem_, "");
}

void SideFile::write_pending(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (!has_failed_ && changed_.wait(lock, stop, [&] { return replaces_ || !pending_.empty(); })) {
    const std::string bytes = std::exchange(pending_, "");
    const bool replaces = std::exchange(replaces_, false);
    is_writing_ = true;
    lock.unlock();
    const Result<> written = write(bytes, replaces);
    lock.lock();
    is_writing_ = false;
    has_failed_ |= !written;
    if (!written) problem_ = written.error().message;
    changed_.notify_all();
  }
}

Result<> SideFile::write(std::string_view bytes, bool replaces) {
  const bool is_descriptor = descriptor_named_by(name_.path).has_value();
  if (replaces && is_replaced_whole_) {
    std::error_code error;
    const std::string target = std::filesystem::weakly_canonical(name_.path, error);
    struct stat status{};
    if (is_descriptor || (::stat(name_.path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)))
      return Error{"cannot write " + printable(name_.path) + ": it is not a regular file"};
    if (Result<> written = replace_file(error ? name_.path : target, writer_, bytes); !written) return written;
    bytes = {};
  }
  if (!is_descriptor && (replaces || !file_)) {
    const int truncates = replaces && !is_replaced_whole_ ? O_TRUNC : 0;
    file_ = Descriptor(::open(name_.path.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC | truncates, 0666));
    if (!file_) return system_error("write", name_.path);
  }
  while (!bytes.empty()) {
    const ssize_t count = ::write(is_descriptor ? name_.inherited.get() : file_.get(), bytes.data(), bytes.size());
    if (count < 0) return system_error("write", name_.path);
    bytes.remove_prefix(count);
  }
  return {};
}

}  // namespace whichrank::cli
