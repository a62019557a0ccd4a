#include "lib/host/node/capture.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include "lib/base/archive.h"
#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostMib = 256;
constexpr std::size_t kBytesPerEntry = 256;  // so that empty files count towards the limit too

// "./host/sys/" gives "/sys".
std::string path_in_tree(const std::string& name) {
  std::vector<std::string> parts = split(name, '/');
  std::erase(parts, ".");
  if (!parts.empty() && parts.front() == "host") parts.erase(parts.begin());
  return parts.empty() ? "" : "/" + join(parts, "/");
}

Result<Recording> read_archive(const std::string& path) {
  using Kind = ArchiveReader::Member::Kind;
  Recording tree;
  std::size_t bytes = 0;
  const auto is_too_large = [&] { return bytes > kMostMib << 20U; };
  ArchiveReader archive(path);
  while (!is_too_large()) {
    const Result<ArchiveReader::Member> member = archive.next_member();
    if (!member) return Error{"it is no capture, or is damaged or cut short"};
    if (member->name.empty()) return tree;
    const std::string name = path_in_tree(member->name);
    TreeEntry entry;
    if (member->kind == Kind::folder) entry.kind = TreeEntry::Kind::folder;
    if (member->kind == Kind::link) entry = {.kind = TreeEntry::Kind::link, .content = member->target};
    if (member->kind == Kind::hard_link)
      entry = {.kind = TreeEntry::Kind::link, .content = path_in_tree(member->target)};
    const Result<> read = archive.read([&](std::string_view piece) {
      bytes += piece.size();
      if (!is_too_large()) entry.content += piece;
    });
    if (!read) return read.error();
    // An archive need not list its folders.
    for (std::size_t end = name.find('/'); end != std::string::npos && !is_too_large(); end = name.find('/', end + 1)) {
      const bool added = tree.try_emplace(name.substr(0, end), TreeEntry{.kind = TreeEntry::Kind::folder}).second;
      if (added) bytes += end + kBytesPerEntry;
    }
    bytes += name.size() + member->target.size() + kBytesPerEntry;
    tree[name] = std::move(entry);
  }
  return Error{fmt::format("it holds more than {} MiB", kMostMib)};
}

bool holds_host(const HostFs& tree) { return !tree.list("/sys").empty() || !tree.list("/proc").empty(); }

}  // namespace

Result<HostFs> open_capture(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_error("read", path);
  if (::access(path.c_str(), S_ISDIR(status.st_mode) ? X_OK : R_OK) != 0) return system_error("read", path);
  if (S_ISDIR(status.st_mode)) {
    for (const std::string& folder : {path, path + "/host"}) {
      if (HostFs tree(folder); holds_host(tree)) return tree;
    }
  } else {
    Result<Recording> files = read_archive(path);
    if (!files) return Error{fmt::format("cannot read {}: {}", path, files.error().message)};
    if (HostFs tree(*std::move(files)); holds_host(tree)) return tree;
  }
  return Error{fmt::format("{} holds no host: it has nothing in sys or proc", path)};
}

Result<> write_archive(const std::string& path, const Recording& recording) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
  if (!file) return system_error("write", path);
  ArchiveWriter archive(file);
  for (const auto& [name, entry] : recording) {
    const std::string member = "host" + name;
    if (entry.kind == TreeEntry::Kind::folder) archive.add_folder(member);
    if (entry.kind == TreeEntry::Kind::link) archive.add_link(member, entry.content);
    if (entry.kind == TreeEntry::Kind::file) archive.add_file(member, entry.content);
  }
  if (!archive.finish()) return system_error("write", path);
  return {};
}

}  // namespace whichrank::host
