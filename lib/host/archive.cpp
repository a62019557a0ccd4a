#include "lib/host/archive.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kBlock = 512;
constexpr std::size_t kPiece = 256 * kBlock;
constexpr std::size_t kNameField = 100;
constexpr std::size_t kLongestName = 4096;
constexpr std::uint64_t kLargestMember = (1ULL << 33) - 1;  // eleven octal digits
constexpr const char* kDamaged = "the archive is damaged or cut short";

std::uint64_t padding(std::uint64_t size) { return (kBlock - size % kBlock) % kBlock; }

unsigned checksum_of(std::string header) {
  header.replace(148, 8, 8, ' ');
  unsigned checksum = 0;
  for (const char byte : header) checksum += static_cast<unsigned char>(byte);
  return checksum;
}

std::string_view field(std::string_view header, std::size_t offset, std::size_t size) {
  const std::string_view text = header.substr(offset, size);
  return text.substr(0, text.find('\0'));
}

}  // namespace

ArchiveWriter::ArchiveWriter(const Descriptor& file)
    : file_(::gzdopen(::fcntl(file.get(), F_DUPFD_CLOEXEC, 0), "wb"), ::gzclose), error_(file_ ? 0 : EBADF) {}

void ArchiveWriter::write(std::string_view bytes) {
  if (error_ == 0 && ::gzfwrite(bytes.data(), 1, bytes.size(), file_.get()) != bytes.size()) error_ = errno;
  written_ += bytes.size();
}

void ArchiveWriter::pad() { write(std::string(padding(written_), '\0')); }

void ArchiveWriter::begin(const std::string& name, char type, std::uint64_t size, const std::string& target) {
  if (size > kLargestMember) error_ = EFBIG;
  for (const auto& [long_type, text] : {std::pair('L', name), std::pair('K', target)}) {
    if (text.size() <= kNameField) continue;
    begin("././@LongLink", long_type, text.size() + 1);
    write(text + '\0');
    pad();
  }
  std::string header(kBlock, '\0');
  const auto put = [&](std::size_t offset, std::string_view text) {
    std::ranges::copy(text.substr(0, kNameField), header.begin() + offset);
  };
  put(0, name);
  put(100, type == '5' ? "0000755" : "0000644");
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", size));
  put(136, fmt::format("{:011o}", std::time(nullptr)));
  header[156] = type;
  put(157, target);
  put(257, "ustar  ");
  put(148, fmt::format("{:06o}", checksum_of(header)) + '\0' + ' ');
  write(header);
}

void ArchiveWriter::add(const std::string& name, const TreeEntry& entry) {
  if (entry.kind == TreeEntry::Kind::folder) return begin(name + "/", '5', 0);
  if (entry.kind == TreeEntry::Kind::link) return begin(name, '2', 0, entry.content);
  begin(name, '0', entry.content.size());
  write(entry.content);
  pad();
}

void ArchiveWriter::add(const std::string& name, const Descriptor& content) {
  const off_t size = ::lseek(content.get(), 0, SEEK_END);
  begin(name, '0', size);
  std::string piece(kPiece, '\0');
  for (off_t at = 0; at < size && error_ == 0;) {
    const ssize_t count = ::pread(content.get(), piece.data(), piece.size(), at);
    if (count <= 0) error_ = EIO;
    if (count > 0) write({piece.data(), static_cast<std::size_t>(count)});
    at += count;
  }
  pad();
}

bool ArchiveWriter::finish() {
  write(std::string(2 * kBlock, '\0'));
  if (::gzclose(file_.release()) != Z_OK && error_ == 0) return false;
  errno = error_;
  return error_ == 0;
}

ArchiveReader::ArchiveReader(const std::string& path) : file_(::gzopen(path.c_str(), "rbe"), ::gzclose) {}

bool ArchiveReader::fill(std::string& bytes) {
  return file_ && ::gzfread(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size();
}

Result<> ArchiveReader::read(const std::function<void(std::string_view)>& sink) {
  std::string piece;
  while (unread_ > 0) {
    const std::size_t size = std::min<std::uint64_t>(unread_, kPiece);
    piece.resize(size + padding(size));
    if (!fill(piece)) return Error{kDamaged};
    unread_ -= size;
    sink({piece.data(), size});
  }
  return {};
}

Result<std::string> ArchiveReader::next() {
  std::string long_name;
  std::string header(kBlock, '\0');
  while (read([](std::string_view) {}) && fill(header)) {
    if (header == std::string(kBlock, '\0')) {
      // Reading on to the end makes zlib compare its checksum.
      while (fill(header)) {
      }
      int status = Z_OK;
      ::gzerror(file_.get(), &status);
      if (status == Z_OK) return std::string();
      break;
    }
    const std::int64_t size = parse_int(trim(field(header, 124, 12)), 8).value_or(-1);
    if (size < 0 || parse_int(trim(field(header, 148, 8)), 8) != checksum_of(header)) break;
    unread_ = size;
    if (header[156] == '0') return long_name.empty() ? std::string(field(header, 0, kNameField)) : long_name;
    long_name.clear();
    if (header[156] != 'L') continue;
    if (unread_ > kLongestName || !read([&](std::string_view name) { long_name = field(name, 0, name.size()); })) break;
  }
  return Error{kDamaged};
}

Result<> write_archive(const std::string& path, const Recording& recording) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) return system_error("write", path);
  ArchiveWriter archive(file);
  for (const auto& [name, entry] : recording) archive.add("host" + name, entry);
  if (!archive.finish()) return system_error("write", path);
  return {};
}

}  // namespace whichrank::host
