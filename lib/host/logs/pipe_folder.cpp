#include "lib/host/logs/pipe_folder.h"

#include <fmt/core.h>
#include <sys/acl.h>
#include <sys/stat.h>

#include <cerrno>
#include <memory>

#include "lib/base/file.h"

namespace whichrank::host {

Result<> make_pipe_folder(const std::string& path, uid_t asker) {
  // The mode is right from the first moment, because PyTorch dies if it cannot create its pipe.
  const mode_t mask = ::umask(0);
  const bool made = ::mkdir(path.c_str(), 0777) == 0;
  ::umask(mask);
  if (!made) return errno == EEXIST ? Result<>() : system_error("create", path);

  // A default ACL takes the umask's place.
  const std::string entries = fmt::format("user::rwx,user:{}:rwx,group::r-x,mask::rwx,other::r-x", asker);
  const std::unique_ptr<std::remove_pointer_t<acl_t>, int (*)(void*)> acl(::acl_from_text(entries.c_str()), ::acl_free);
  if (!acl || ::acl_set_file(path.c_str(), ACL_TYPE_DEFAULT, acl.get()) != 0) {
    return system_error("set a default ACL on", path);
  }
  return {};
}

}  // namespace whichrank::host
