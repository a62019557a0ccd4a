#include "lib/host/logs/pipe_folder.h"

#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <array>
#include <bit>
#include <cerrno>

#include "lib/base/file.h"

namespace whichrank::host {

Result<> make_pipe_folder(const std::string& path, uid_t asker) {
  // The mode is right from the first moment, because PyTorch dies if it cannot create its pipe.
  const mode_t mask = ::umask(0);
  const bool made = ::mkdir(path.c_str(), 0777) == 0;
  ::umask(mask);
  if (!made) return errno == EEXIST ? Result<>() : system_error("create", path);

  // A default ACL takes the umask's place.
  static_assert(std::endian::native == std::endian::little);
  constexpr auto kNobody = static_cast<__u32>(ACL_UNDEFINED_ID);
  constexpr __u16 kRead = ACL_READ | ACL_EXECUTE;
  constexpr __u16 kAll = kRead | ACL_WRITE;
  const struct {
    posix_acl_xattr_header header;
    std::array<posix_acl_xattr_entry, 5> entries;
  } acl = {{POSIX_ACL_XATTR_VERSION},
           {{{ACL_USER_OBJ, kAll, kNobody},
             {ACL_USER, kAll, asker},
             {ACL_GROUP_OBJ, kRead, kNobody},
             {ACL_MASK, kAll, kNobody},
             {ACL_OTHER, kRead, kNobody}}}};
  if (::lsetxattr(path.c_str(), "system.posix_acl_default", &acl, sizeof acl, 0) != 0) {
    return system_error("set a default ACL on", path);
  }
  return {};
}

}  // namespace whichrank::host
