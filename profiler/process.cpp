#include "profiler/process.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <ctime>
#include <initializer_list>

#include "lib/model/process_rank.h"
#include "profiler/interface.h"

namespace whichrank::profiler {
namespace {

constexpr const char* kSetting = "NCCL_PROFILER_PLUGIN";
// RCCL up to 2.27.7 crashes in all-to-all. The mended one of ROCm 7.1.1 has the same number, but the same change
// (ROCm/rccl#1973) gave its default profiler a name of its own.
constexpr int kLastCrashingRccl = 22707;
constexpr const char* kMendedRcclProfiler = "librccl-profiler.so";

using Path = char[PATH_MAX];

bool is_other_profiler(void* library) {
  if (library == nullptr || ::dlsym(library, "whichrank_profiler") != nullptr) return false;
  for (int version = 1; version <= kNewestKnownVersion; ++version) {
    char symbol[32];
    std::snprintf(symbol, sizeof symbol, "ncclProfiler_v%d", version);
    if (::dlsym(library, symbol) != nullptr) return true;
  }
  return false;
}

bool read_setting(const char* file_name, Path& value) {
  std::FILE* file = std::fopen(file_name, "re");
  if (file == nullptr) return false;
  const std::size_t length = std::strlen(kSetting);
  bool found = false;
  for (Path line; !found && std::fgets(line, sizeof line, file) != nullptr;) {
    found = std::strncmp(line, kSetting, length) == 0 && line[length] == '=';
    line[std::strcspn(line, "\r\n")] = '\0';
    if (found) std::snprintf(value, sizeof value, "%s", line + length + 1);
  }
  std::fclose(file);
  return found;
}

// The environment beats NCCL's configuration files, so a variable that names us hides the profiler that they name.
bool configured_profiler(Path& name) {
  const char* chosen = std::getenv("NCCL_CONF_FILE");
  const char* home = std::getenv("HOME");
  Path own;
  std::snprintf(own, sizeof own, "%s/.nccl.conf", home != nullptr ? home : "");
  return read_setting(chosen != nullptr && *chosen != '\0' ? chosen : own, name) ||
         read_setting("/etc/nccl.conf", name);
}

void* open_as_nccl_would(const char* name) {
  void* library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
  for (const char* prefix : {"libnccl", "librccl"}) {
    char long_name[PATH_MAX + 32];
    std::snprintf(long_name, sizeof long_name, "%s-profiler-%s.so", prefix, name);
    if (library == nullptr) library = ::dlopen(long_name, RTLD_NOW | RTLD_LOCAL);
  }
  return library;
}

long number_in(const char* variable) {
  const char* text = std::getenv(variable);
  if (text == nullptr || *text < '0' || *text > '9') return -1;
  long number = 0;  // not strtol, which glibc 2.38's headers turn into a symbol that older ones lack
  for (; *text >= '0' && *text <= '9' && number <= INT_MAX / 10; ++text) number = number * 10 + (*text - '0');
  return *text == '\0' && number <= INT_MAX ? number : -1;
}

// The lock is the process's own, so a forked child does not hold it, and the reader sees when the process has ended.
bool lock(int file) {
  struct flock whole{};
  whole.l_type = F_WRLCK;
  return ::fcntl(file, F_SETLK, &whole) == 0;
}

int lock_a_file(const char* folder) {
  for (int number = 0; number < counter_file::kFiles; ++number) {
    Path path;
    std::snprintf(path, sizeof path, "%s/%s%d", folder, counter_file::kStem, number);
    const int file = ::open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK, 0644);
    if (file < 0 && errno != EACCES) return -1;
    if (file < 0) continue;
    if (lock(file)) return file;
    ::close(file);
  }
  return -1;
}

bool shares_pid_namespace(long pid) {
  char path[64];
  std::snprintf(path, sizeof path, "/proc/%ld/ns/pid", pid);
  char theirs[64] = "";
  char ours[64] = "";
  return ::readlink(path, theirs, sizeof theirs - 1) > 0 &&
         ::readlink("/proc/self/ns/pid", ours, sizeof ours - 1) > 0 && std::strcmp(theirs, ours) == 0;
}

// Memory that nobody can shorten; or -1.
int new_sealed_memory() {
  // By number, since glibc has the function only from 2.27.
  const int memory = static_cast<int>(::syscall(SYS_memfd_create, "whichrank", MFD_CLOEXEC | MFD_ALLOW_SEALING));
  if (memory < 0 || ::fcntl(memory, F_ADD_SEALS, F_SEAL_SHRINK) == 0) return memory;
  ::close(memory);
  return -1;
}

// Returns the descriptor of new sealed memory, to which the locked file then points; or -1.
int point_to_sealed_memory(int locked_file) {
  const int memory = new_sealed_memory();
  if (memory < 0) return -1;
  const counter_file::Pointer pointer{counter_file::kPointerMagic, ::getpid(), memory};
  if (::pwrite(locked_file, &pointer, sizeof pointer, 0) == sizeof pointer) return memory;
  ::close(memory);
  return -1;
}

int lock_sealed_memory() {
  const int memory = new_sealed_memory();
  if (memory < 0 || lock(memory)) return memory;
  ::close(memory);
  return -1;
}

bool find_agent(const char* folder, sockaddr_un& address) {
  address.sun_family = AF_UNIX;
  std::snprintf(address.sun_path, sizeof address.sun_path, "%s/%s", folder, counter_file::kHandoverSocket);
  return ::access(address.sun_path, F_OK) == 0;
}

// It never waits. An agent that is away looks for the memory when it is back.
void tell_agent(const sockaddr_un& address) {
  const int socket = ::socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
  if (socket < 0) return;
  [[maybe_unused]] const int told = ::connect(socket, reinterpret_cast<const sockaddr*>(&address), sizeof address);
  ::close(socket);
}

}  // namespace

void* loaded_library(const char* part) {
  struct Search {
    const char* part;
    Path found;
  } search{part, ""};
  ::dl_iterate_phdr(
      [](dl_phdr_info* library, std::size_t, void* data) {
        auto* wanted = static_cast<Search*>(data);
        if (std::strstr(library->dlpi_name, wanted->part) == nullptr) return 0;
        std::snprintf(wanted->found, sizeof wanted->found, "%s", library->dlpi_name);
        return 1;
      },
      &search);
  return search.found[0] == '\0' ? nullptr : ::dlopen(search.found, RTLD_LAZY | RTLD_NOLOAD);
}

bool has_other_profiler(void*& library) {
  if (Path name; configured_profiler(name)) {
    library = open_as_nccl_would(name);
    if (library == nullptr || is_other_profiler(library)) return true;
  }
  for (const char* name : {"libnccl-profiler.so", "librccl-profiler.so"}) {
    library = ::dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (is_other_profiler(library)) return true;
  }
  library = nullptr;
  return false;
}

void* network_profiler() {
  const char* network = std::getenv("NCCL_NET_PLUGIN");
  const bool is_file = network != nullptr && std::strstr(network, ".so") != nullptr;
  void* library = loaded_library(is_file ? network : "ccl-net");
  return is_other_profiler(library) ? library : nullptr;
}

bool is_unsafe_release() {
  int version = 0;
  auto* get_version = function_in<int(int*)>(loaded_library("librccl.so"), "ncclGetVersion");
  if (get_version == nullptr || get_version(&version) != 0 || version > kLastCrashingRccl) return false;
  Dl_info self{};
  return ::dladdr(kMendedRcclProfiler, &self) == 0 || std::strstr(self.dli_fname, kMendedRcclProfiler) == nullptr;
}

int rank_in_environment() {
  for (const char* name : kProcessRankVariables) {
    if (const long rank = number_in(name); rank >= 0) return static_cast<int>(rank);
  }
  return -1;
}

void current_gpu(char* address, std::size_t size) {
  struct Vendor {
    const char* library;
    const char* get_device;
    const char* get_address;
  };
  for (const Vendor& vendor : {Vendor{"libcuda.so", "cuCtxGetDevice", "cuDeviceGetPCIBusId"},
                               Vendor{"libamdhip64.so", "hipGetDevice", "hipDeviceGetPCIBusId"}}) {
    void* library = loaded_library(vendor.library);
    auto* get_device = function_in<int(int*)>(library, vendor.get_device);
    auto* get_address = function_in<int(char*, int, int)>(library, vendor.get_address);
    int device = 0;
    if (get_device == nullptr || get_address == nullptr || get_device(&device) != 0) continue;
    if (get_address(address, static_cast<int>(size), device) == 0) return;
  }
}

counter_file::File* open_counter_file(counter_file::Mode mode) {
  using counter_file::File;
  using counter_file::kFileBytes;
  // Where Yama lets only ancestors read a process, this lets in the `whichrank run` that started it.
  const long tracer = number_in(counter_file::kTracerVariable);
  if (tracer > 0) ::prctl(PR_SET_PTRACER, tracer);

  // Growing a file past this limit would raise SIGXFSZ.
  if (rlimit limit{}; ::getrlimit(RLIMIT_FSIZE, &limit) != 0 || limit.rlim_cur < kFileBytes) return nullptr;
  const char* folder = std::getenv(counter_file::kFolderVariable);
  if (folder == nullptr) folder = counter_file::kDefaultFolder;
  sockaddr_un agent{};
  const bool is_handed_over = find_agent(folder, agent);
  const int locked = is_handed_over ? lock_sealed_memory() : lock_a_file(folder);
  if (locked < 0) return nullptr;
  // The reader opens sealed memory through /proc, so it must see this process as we do.
  const int sealed = tracer > 0 && shares_pid_namespace(tracer) ? point_to_sealed_memory(locked) : -1;
  const int descriptor = sealed >= 0 ? sealed : locked;

  // Every page is reserved now, because a write to a page that a full volume cannot give is a SIGBUS.
  void* memory = MAP_FAILED;
  if (::posix_fallocate(descriptor, 0, kFileBytes) == 0) {
    memory = ::mmap(nullptr, kFileBytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  }
  if (memory == MAP_FAILED) {
    ::close(locked);
    if (sealed >= 0) ::close(sealed);
    return nullptr;
  }
  ::fchmod(locked, 0644);  // whatever the umask, for a sidecar of another user
  std::memset(memory, 0, kFileBytes);

  timespec now{};
  ::clock_gettime(CLOCK_REALTIME, &now);
  auto* file = static_cast<File*>(memory);
  file->header.began_ns = now.tv_sec * 1'000'000'000ULL + now.tv_nsec;
  file->header.pid = ::getpid();
  file->header.rank = rank_in_environment();
  file->header.mode = mode;
  __atomic_store_n(&file->header.magic, counter_file::kMagic, __ATOMIC_RELEASE);
  if (is_handed_over) tell_agent(agent);
  return file;
}

}  // namespace whichrank::profiler
