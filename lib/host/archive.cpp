#include "lib/host/archive.h"

#include <fmt/core.h>
#include <zlib.h>

#include <algorithm>
#include <ctime>

namespace whichrank::host {
namespace {

constexpr std::size_t kBlock = 512;
constexpr std::size_t kNameField = 100;

// GNU tar's format. A library for it would add megabytes to the image, for these thirty lines.
void add_member(std::string& tar, const std::string& name, char type, const std::string& content,
                const std::string& target) {
  if (name.size() > kNameField) add_member(tar, "././@LongLink", 'L', name + '\0', "");
  if (target.size() > kNameField) add_member(tar, "././@LongLink", 'K', target + '\0', "");
  std::string header(kBlock, '\0');
  const auto put = [&](std::size_t offset, std::string_view field) {
    std::ranges::copy(field.substr(0, kNameField), header.begin() + offset);
  };
  put(0, name);
  put(100, type == '5' ? "0000755" : "0000644");
  put(108, "0000000");
  put(116, "0000000");
  put(124, fmt::format("{:011o}", content.size()));
  put(136, fmt::format("{:011o}", std::time(nullptr)));
  put(148, "        ");
  header[156] = type;
  put(157, target);
  put(257, "ustar  ");
  unsigned checksum = 0;
  for (const char byte : header) checksum += static_cast<unsigned char>(byte);
  put(148, fmt::format("{:06o}", checksum) + '\0');
  tar += header + content + std::string((kBlock - content.size() % kBlock) % kBlock, '\0');
}

}  // namespace

Result<> write_archive(const std::string& path, const Recording& recording) {
  std::string tar;
  for (const auto& [name, entry] : recording) {
    if (entry.kind == TreeEntry::Kind::file) add_member(tar, "host" + name, '0', entry.content, "");
    if (entry.kind == TreeEntry::Kind::folder) add_member(tar, "host" + name + "/", '5', "", "");
    if (entry.kind == TreeEntry::Kind::link) add_member(tar, "host" + name, '2', "", entry.content);
  }
  tar.append(2 * kBlock, '\0');

  gzFile file = ::gzopen(path.c_str(), "wbe");
  if (file == nullptr) return system_error("write", path);
  const bool written = ::gzfwrite(tar.data(), 1, tar.size(), file) == tar.size();
  if (::gzclose(file) != Z_OK || !written) return system_error("write", path);
  return {};
}

}  // namespace whichrank::host
