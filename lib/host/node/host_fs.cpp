#include "lib/host/node/host_fs.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "lib/base/text.h"

namespace whichrank::host {
namespace {

constexpr int kMostLinks = 40;

std::string parent_of(const std::string& path) { return path.substr(0, path.rfind('/')); }

}  // namespace

HostFs::HostFs(const std::string& root, Recording* recording) : root_(root), recording_(recording) {
  std::array<char, PATH_MAX> real;
  if (::realpath(root.c_str(), real.data()) != nullptr) root_ = real.data();
  if (root_ == "/") root_.clear();
}

std::string HostFs::read_link(const std::string& resolved) const {
  std::string target;
  if (files_) {
    if (kind_at(resolved) == TreeEntry::Kind::link) target = files_->at(resolved).content.substr(0, PATH_MAX);
  } else {
    std::array<char, PATH_MAX> buffer;
    const ssize_t length = ::readlink((root_ + resolved).c_str(), buffer.data(), buffer.size());
    if (length > 0) target.assign(buffer.data(), length);
  }
  if (target.empty()) return "";
  if (target.starts_with(root_ + "/")) target.erase(0, root_.size());
  if (recording_ != nullptr) (*recording_)[resolved] = {.kind = TreeEntry::Kind::link, .content = target};
  return target;
}

std::optional<TreeEntry::Kind> HostFs::kind_at(const std::string& resolved) const {
  if (files_) {
    const auto found = files_->find(resolved);
    if (found == files_->end()) return std::nullopt;
    return found->second.kind;
  }
  struct stat status{};
  if (::lstat((root_ + resolved).c_str(), &status) != 0) return std::nullopt;
  return S_ISDIR(status.st_mode) ? TreeEntry::Kind::folder : TreeEntry::Kind::file;
}

std::vector<std::string> HostFs::names_in(const std::string& resolved) const {
  std::vector<std::string> names;
  if (files_) {
    const std::string prefix = resolved + "/";
    for (auto entry = files_->lower_bound(prefix); entry != files_->end() && entry->first.starts_with(prefix);
         ++entry) {
      if (entry->first.find('/', prefix.size()) == std::string::npos)
        names.push_back(entry->first.substr(prefix.size()));
    }
  } else if (DIR* folder = ::opendir((root_ + resolved).c_str())) {
    while (const dirent* entry = ::readdir(folder)) names.emplace_back(entry->d_name);
    ::closedir(folder);
  }
  return names;
}

// The root is "". A loop of links ends in a path that cannot exist.
std::string HostFs::follow(const std::string& path, int& links_left) const {
  if (path.empty()) return "";
  const std::string above = parent_of(path);
  const auto known = folders_.find(above);
  std::string folder = known != folders_.end() ? known->second : (folders_[above] = follow(above, links_left));
  const std::string name = last_part(path);
  if (name.empty() || name == ".") return folder;
  if (name == "..") return parent_of(folder);
  std::string resolved = folder + "/" + name;
  const std::string target = read_link(resolved);
  if (target.empty()) return resolved;
  if (--links_left < 0) return "/" + std::string(NAME_MAX + 1, '-');
  return follow(target.starts_with('/') ? target : folder + "/" + target, links_left);
}

std::string HostFs::resolve(const std::string& path) const {
  int links_left = kMostLinks;
  std::string resolved = follow(path, links_left);
  const std::optional<TreeEntry::Kind> kind = kind_at(resolved);
  if (!kind) return "";
  if (recording_ != nullptr) recording_->try_emplace(resolved, TreeEntry{.kind = *kind});
  return resolved;
}

bool HostFs::exists(const std::string& path) const { return !resolve(path).empty(); }

bool HostFs::can_use(const std::string& device) const {
  const std::string resolved = resolve(device);
  return !resolved.empty() && (files_ || ::access((root_ + resolved).c_str(), R_OK | W_OK) == 0);
}

std::string HostFs::link_name(const std::string& path) const {
  int links_left = kMostLinks;
  return last_part(read_link(follow(parent_of(path), links_left) + "/" + last_part(path)));
}

Descriptor HostFs::open(const std::string& path) const {
  int links_left = kMostLinks;
  const std::string resolved = follow(path, links_left);
  // O_NONBLOCK, so that a pipe in a copied tree cannot hold us.
  if (!files_) return Descriptor(::open((root_ + resolved).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY));
  if (kind_at(resolved) != TreeEntry::Kind::file) return Descriptor();
  const std::string& content = files_->at(resolved).content;
  Descriptor copy(::memfd_create("capture", MFD_CLOEXEC));
  if (::pwrite(copy.get(), content.data(), content.size(), 0) != std::ssize(content)) return Descriptor();
  return copy;
}

void HostFs::record(const std::string& path, std::string content) const {
  if (recording_ == nullptr) return;
  int links_left = kMostLinks;
  (*recording_)[follow(path, links_left)] = {TreeEntry::Kind::file, std::move(content)};
}

std::string HostFs::bytes(const std::string& path, std::size_t limit) const {
  const Descriptor file = open(path);
  if (!file) return "";
  std::string content;
  std::array<char, 4096> buffer;
  ssize_t count = 0;
  while (content.size() < limit &&
         (count = ::read(file.get(), buffer.data(), std::min(buffer.size(), limit - content.size()))) > 0) {
    content.append(buffer.data(), count);
  }
  if (count >= 0) record(path, content);
  return content;
}

std::string HostFs::text(const std::string& path, std::size_t limit) const {
  return std::string(trim(bytes(path, limit)));
}

std::int64_t HostFs::number(const std::string& path) const {
  const std::string digits = text(path);
  return (digits.starts_with("0x") ? parse_int(digits.substr(2), 16) : parse_int(digits)).value_or(-1);
}

std::vector<std::string> HostFs::list(const std::string& path) const {
  const std::string resolved = resolve(path);
  if (resolved.empty()) return {};
  std::vector<std::string> names = names_in(resolved);
  std::erase_if(names, [](const std::string& name) { return name.starts_with('.'); });
  // Shorter names first puts mlx5_2 before mlx5_10, and leaves PCI addresses in bus order.
  std::ranges::sort(names, [](const std::string& a, const std::string& b) {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  });
  return names;
}

std::string value_of(std::string_view text, std::string_view key) {
  for (const std::string& line : split(text, '\n')) {
    if (line.starts_with(key)) return std::string(trim(std::string_view(line).substr(key.size())));
  }
  return "";
}

std::string last_part(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace whichrank::host
