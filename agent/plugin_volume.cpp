#include "agent/plugin_volume.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <mntent.h>
#include <poll.h>
#include <sched.h>
#include <sys/eventfd.h>
#include <sys/mount.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <array>
#include <future>
#include <memory>

#include "lib/base/daemon.h"
#include "lib/base/unix_socket.h"
#include "lib/host/installed.h"
#include "lib/host/ranks/counter_handover.h"
#include "lib/jobs/nccl_plugin.h"
#include "lib/model/counter_file.h"

namespace whichrank::agent {
namespace {

constexpr const char* kOwnMounts = "/proc/thread-self/mounts";
constexpr std::size_t kLargestPlugin = 16 << 20;
constexpr std::size_t kMostReaders = 8;
constexpr std::size_t kMostCallersAtOnce = 64;
// However often a pod connects, looking for its counters takes at most one part in so many of a core.
constexpr double kSearchCost = 10;
constexpr Seconds kLeastSearchInterval = 0.1s;

// Returns false if a stop is asked for first.
bool await_event(const Descriptor& file, short event, const std::stop_token& stop) {
  const Descriptor stopped(::eventfd(0, EFD_CLOEXEC));
  const std::stop_callback wake(stop, [&] { ::eventfd_write(stopped.get(), 1); });
  std::array<pollfd, 2> wanted{{{.fd = file.get(), .events = event}, {.fd = stopped.get(), .events = POLLIN}}};
  ::poll(wanted.data(), wanted.size(), -1);
  return !stop.stop_requested();
}

// By the end of its path, because the kubelet's own folder differs between distributions. Empty if it is not mounted.
std::string find_volume(const std::string& pod_uid) {
  const std::string ending = fmt::format("/pods/{}/volumes/kubernetes.io~projected/{}", pod_uid, jobs::kPluginVolume);
  const std::unique_ptr<FILE, int (*)(FILE*)> mounts(::setmntent(kOwnMounts, "re"), ::endmntent);
  std::array<char, 8192> buffer{};
  for (mntent entry{}; mounts && ::getmntent_r(mounts.get(), &entry, buffer.data(), buffer.size()) != nullptr;) {
    if (std::string_view(entry.mnt_dir).ends_with(ending) && std::string_view(entry.mnt_type) == "tmpfs")
      return entry.mnt_dir;
  }
  return "";
}

// Through a private copy of the mount, made on a thread that then ends. An open file on the kubelet's own mount would
// keep it from unmounting the volume, and so from deleting the pod.
Result<Descriptor> open_for_writing(const std::string& path) {
  const auto open_copy = [&]() -> Result<Descriptor> {
    if (::unshare(CLONE_NEWNS) != 0 || ::mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0)
      return system_error("create", "a mount namespace");
    if (::mount(nullptr, path.c_str(), nullptr, MS_REMOUNT | MS_BIND, nullptr) != 0)
      return system_error("remount", path);
    Descriptor folder(::open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (!folder) return system_error("open", path);
    return folder;
  };
  return std::async(std::launch::async, open_copy).get();
}

// Returns the listening socket. The plugin comes last, and by a rename, since the job starts once it is there.
Result<Descriptor> fill_volume(const Descriptor& folder) {
  const auto path_of = [&](const char* name) { return fmt::format("/proc/self/fd/{}/{}", folder.get(), name); };
  const std::string socket = path_of(counter_file::kHandoverSocket);
  ::unlink(socket.c_str());  // an earlier agent's
  Descriptor listener = listen_at(socket);
  if (!listener || ::chmod(socket.c_str(), 0666) != 0) return system_error("listen at", counter_file::kHandoverSocket);

  const std::string plugin = path_of(counter_file::kPluginName);
  if (::access(plugin.c_str(), F_OK) == 0) return listener;
  const Result<std::string> bytes = read_file(host::installed_file(counter_file::kPluginName), kLargestPlugin);
  if (!bytes) return bytes.error();
  const std::string partial = path_of("partial");
  ::unlink(partial.c_str());
  if (const Result<> written = write_file(partial, *bytes); !written) return written.error();
  if (::chmod(partial.c_str(), 0755) != 0 || ::rename(partial.c_str(), plugin.c_str()) != 0)
    return system_error("create", counter_file::kPluginName);
  return listener;
}

}  // namespace

PluginVolume::PluginVolume(std::string pod_uid, ListProcesses processes,
                           std::function<void(const std::string&)> on_error)
    : pod_uid_(std::move(pod_uid)),
      processes_(std::move(processes)),
      on_error_(std::move(on_error)),
      thread_([this](const std::stop_token& stop) {
        run(stop);
        has_stopped_ = true;
      }) {}

const Descriptor* PluginVolume::folder(Seconds time, const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  return filled_.wait_for(lock, stop, time, [&] { return static_cast<bool>(folder_); }) ? &folder_ : nullptr;
}

void PluginVolume::run(const std::stop_token& stop) {
  const Descriptor mounts(::open(kOwnMounts, O_RDONLY | O_CLOEXEC));  // POLLPRI tells of each change
  std::string path;
  while ((path = find_volume(pod_uid_)).empty()) {
    if (!await_event(mounts, POLLPRI, stop)) return;
  }
  Result<Descriptor> folder = open_for_writing(path);
  const Result<Descriptor> listener = folder ? fill_volume(*folder) : folder.error();
  if (!listener) return on_error_(listener.error().message);
  {
    const std::lock_guard lock(mutex_);
    folder_ = *std::move(folder);
  }
  filled_.notify_all();
  hand_over_counters(*listener, stop);
}

// A reader stays connected. A new rank connects and hangs up, and then every reader is sent all counters again.
void PluginVolume::hand_over_counters(const Descriptor& listener, const std::stop_token& stop) const {
  std::vector<Descriptor> readers;
  while (await_event(listener, POLLIN, stop)) {
    for (std::size_t callers = 0; callers < kMostCallersAtOnce; ++callers) {
      Descriptor caller(::accept4(listener.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
      if (!caller) break;
      readers.push_back(std::move(caller));
    }
    const SteadyTime began = steady_now();
    const std::vector<Descriptor> counters = host::open_sealed_counters(processes_());
    std::erase_if(readers, [&](const Descriptor& reader) { return !send_files(reader, counters); });
    while (readers.size() > kMostReaders) readers.pop_back();
    sleep_for(std::max(kLeastSearchInterval, kSearchCost * (steady_now() - began)), stop);
  }
}

}  // namespace whichrank::agent
