#include <archive.h>
#include <archive_entry.h>

#include <cerrno>
#include <ctime>

#include "lib/base/archive.h"

namespace whichrank {
namespace {

constexpr std::size_t kWriteBytes = 128 << 10;

}  // namespace

ArchiveWriter::ArchiveWriter(const Descriptor& file) : archive_(::archive_write_new(), ::archive_write_free) {
  check(::archive_write_set_format_gnutar(archive_.get()));
  check(::archive_write_add_filter_gzip(archive_.get()));
  check(::archive_write_set_bytes_in_last_block(archive_.get(), 1));  // no padding after gzip's own end
  check(::archive_write_open_fd(archive_.get(), file.get()));
}

void ArchiveWriter::check(std::int64_t status) {
  if (error_ != 0 || status >= ARCHIVE_OK) return;
  const int cause = ::archive_errno(archive_.get());
  error_ = cause > 0 ? cause : EIO;
}

void ArchiveWriter::begin(const std::string& name, unsigned mode, std::int64_t size, const char* target) {
  if (error_ != 0) return;
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> entry(::archive_entry_new(), ::archive_entry_free);
  ::archive_entry_set_pathname(entry.get(), name.c_str());
  ::archive_entry_set_mode(entry.get(), mode);
  ::archive_entry_set_size(entry.get(), size);
  ::archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
  ::archive_entry_set_symlink(entry.get(), target);
  check(::archive_write_header(archive_.get(), entry.get()));
}

void ArchiveWriter::write(std::string_view bytes) {
  if (error_ == 0 && !bytes.empty()) check(::archive_write_data(archive_.get(), bytes.data(), bytes.size()));
}

void ArchiveWriter::add_folder(const std::string& name) { begin(name, AE_IFDIR | 0755, 0); }

void ArchiveWriter::add_link(const std::string& name, const std::string& target) {
  begin(name, AE_IFLNK | 0644, 0, target.c_str());
}

void ArchiveWriter::add_file(const std::string& name, std::string_view content) {
  begin(name, AE_IFREG | 0644, std::ssize(content));
  write(content);
}

void ArchiveWriter::add_file(const std::string& name, const Descriptor& content) {
  const off_t size = ::lseek(content.get(), 0, SEEK_END);
  begin(name, AE_IFREG | 0644, size);
  std::string piece(kWriteBytes, '\0');
  for (off_t at = 0; at < size && error_ == 0;) {
    const ssize_t count = ::pread(content.get(), piece.data(), piece.size(), at);
    if (count <= 0) {
      error_ = EIO;
      return;
    }
    write({piece.data(), static_cast<std::size_t>(count)});
    at += count;
  }
}

bool ArchiveWriter::finish() {
  check(::archive_write_close(archive_.get()));
  errno = error_;
  return error_ == 0;
}

}  // namespace whichrank
