#include "lib/host/node/on_host.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>

#include <future>

#include "lib/base/file.h"

namespace whichrank::host {
namespace {

// It changes the calling thread alone, and all is undone when that ends.
Result<> enter_host(const std::string& root, HostParts parts) {
  if (root == "/") return {};
  const std::string path = root + "/proc/1/ns/net";
  const Descriptor network(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!network && errno == ENOENT) return {};
  if (!network || ::setns(network.get(), CLONE_NEWNET) != 0) return system_error("enter", path);
  if (parts == HostParts::network) return {};

  // MS_SLAVE keeps the mounts below from spreading to any other namespace.
  if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_SLAVE, nullptr) != 0)
    return system_error("create", "a mount namespace");
  for (const char* folder : {"/dev", "/sys"}) {
    const std::string source = root + folder;
    if (::mount(source.c_str(), folder, nullptr, MS_BIND, nullptr) != 0) return system_error("mount", source);
  }
  return {};
}

}  // namespace

Result<> run_on_host(const std::string& root, HostParts parts, const std::function<void()>& work) {
  const auto enter_and_work = [&] {
    Result<> entered = enter_host(root, parts);
    work();
    return entered;
  };
  return std::async(std::launch::async, enter_and_work).get();
}

}  // namespace whichrank::host
