#include "lib/host/node/capture.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <filesystem>

#include "lib/base/archive.h"
#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr std::size_t kMostMib = 256;
constexpr std::size_t kBytesPerEntry = 256;  // so that empty files count towards the limit too

// "./host/sys/" gives "/host/sys".
std::string path_in_archive(const std::string& name) {
  std::vector<std::string> parts = split(name, '/');
  std::erase(parts, ".");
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
    const std::string name = path_in_archive(member->name);
    TreeEntry entry;
    if (member->kind == Kind::folder) entry.kind = TreeEntry::Kind::folder;
    if (member->kind == Kind::link) entry = {.kind = TreeEntry::Kind::link, .content = member->target};
    if (member->kind == Kind::hard_link) {
      const auto original = tree.find(path_in_archive(member->target));
      if (original != tree.end()) entry = original->second;
      bytes += entry.content.size();
    }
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

bool holds_host(const HostFs& tree, const std::string& folder) {
  return !tree.list(folder + "/sys").empty() || !tree.list(folder + "/proc").empty();
}

// The folder of `tree` that holds a host, however the capture was packed or unpacked; "" for the top. `folders` are
// the paths at the top, which a HostFs cannot list.
Result<std::string> find_host(const HostFs& tree, std::vector<std::string> folders, const std::string& path) {
  constexpr int kDeepestHost = 4;
  for (const char* usual : {"", "/host"}) {
    if (holds_host(tree, usual)) return std::string(usual);
  }
  for (int depth = 1; depth <= kDeepestHost; ++depth) {
    std::vector<std::string> hosts;
    std::vector<std::string> below;
    for (const std::string& folder : folders) {
      if (!tree.link_name(folder).empty()) continue;
      if (holds_host(tree, folder)) hosts.push_back(folder);
      for (const std::string& name : tree.list(folder)) below.push_back(folder + "/" + name);
    }
    if (hosts.size() == 1) return hosts.front();
    if (hosts.size() > 1)
      return Error{fmt::format("{} holds {} hosts: name one, such as {}", path, hosts.size(), hosts.front().substr(1))};
    folders = std::move(below);
  }
  return Error{fmt::format("{} holds no host: it has nothing in sys or proc", path)};
}

Recording files_below(const Recording& files, const std::string& folder) {
  Recording below;
  for (const auto& [name, entry] : files) {
    if (name == folder || name.starts_with(folder + "/")) below[name.substr(folder.size())] = entry;
  }
  return below;
}

}  // namespace

Result<HostFs> open_capture(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return system_error("read", path);
  if (::access(path.c_str(), S_ISDIR(status.st_mode) ? X_OK : R_OK) != 0) return system_error("read", path);
  std::vector<std::string> top;
  if (S_ISDIR(status.st_mode)) {
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator(path, ignored))
      top.push_back("/" + entry.path().filename().string());
    const Result<std::string> folder = find_host(HostFs(path), top, path);
    if (!folder) return folder.error();
    return HostFs(path + *folder);
  }
  const Result<Recording> files = read_archive(path);
  if (!files) return Error{fmt::format("cannot read {}: {}", path, files.error().message)};
  for (const auto& [name, entry] : *files) {
    if (name.rfind('/') == 0) top.push_back(name);
  }
  const Result<std::string> folder = find_host(HostFs(*files), top, path);
  if (!folder) return folder.error();
  return HostFs(files_below(*files, *folder));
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
