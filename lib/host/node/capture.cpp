#include "lib/host/node/capture.h"

#include <fcntl.h>

#include "lib/base/archive.h"

namespace whichrank::host {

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
