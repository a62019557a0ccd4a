#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "lib/base/file.h"

namespace whichrank::host {

struct TreeEntry {
  enum class Kind { file, folder, link };
  Kind kind = Kind::file;
  std::string content;  // or the link's target
};

// By absolute path within the tree.
using Recording = std::map<std::string, TreeEntry>;

// /sys, /proc and /dev of this host, or of a copy under another root or in memory, which links cannot leave. Paths are
// absolute within the tree. What cannot be read is empty. Not for use by two threads at once.
class HostFs {
 public:
  explicit HostFs(const std::string& root, Recording* recording = nullptr);
  explicit HostFs(Recording files) : files_(std::make_shared<const Recording>(std::move(files))) {}

  // Whatever is read from now on is added to `recording`.
  void record_into(Recording* recording) {
    recording_ = recording;
    folders_.clear();
  }

  bool exists(const std::string& path) const;
  bool can_use(const std::string& device) const;  // by its mode and by the device cgroup
  std::string bytes(const std::string& path, std::size_t limit) const;
  std::string text(const std::string& path, std::size_t limit = 16384) const;
  std::int64_t number(const std::string& path) const;  // decimal, or hex after 0x; else -1
  std::vector<std::string> list(const std::string& path) const;

  // With every link followed.
  std::string resolve(const std::string& path) const;

  // The last part of a link's target, which need not exist.
  std::string link_name(const std::string& path) const;

  // For devices and for files that are read in pieces. The caller says what to record.
  Descriptor open(const std::string& path) const;
  bool recording() const { return recording_ != nullptr; }
  void record(const std::string& path, std::string content) const;

 private:
  std::string follow(const std::string& path, int& links_left) const;
  std::string read_link(const std::string& resolved) const;
  std::optional<TreeEntry::Kind> kind_at(const std::string& resolved) const;
  std::vector<std::string> names_in(const std::string& resolved) const;

  std::string root_;
  std::shared_ptr<const Recording> files_;  // if set, the whole tree, in place of root_
  Recording* recording_ = nullptr;
  mutable std::map<std::string, std::string> folders_;  // resolved already
};

// What follows `key` on the first line that starts with it, in a file of such lines.
std::string value_of(std::string_view text, std::string_view key);

std::string last_part(const std::string& path);

}  // namespace whichrank::host
