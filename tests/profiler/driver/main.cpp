// usage: drive PLUGIN VERSION SCENARIO    exits 0 if the plugin counted what it should, into $WHICHRANK_COUNTERS

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <malloc.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <map>
#include <memory>
#include <thread>
#include <vector>

#include "lib/model/counter_file.h"
#include "tests/profiler/driver/nccl.h"
#include "tests/profiler/driver/script.h"

namespace {

using namespace whichrank::counter_file;
using whichrank::test::check;
using whichrank::test::Nccl;

const char* plugin = nullptr;
int version = 0;

void* load() {
  void* library = ::dlopen(plugin, RTLD_NOW | RTLD_LOCAL);
  check(library != nullptr);
  return library;
}

// The file stays open, because closing it would release the plugin's lock.
std::unique_ptr<File> counters(int number = 0) {
  auto file = std::make_unique<File>();
  const std::string path = std::string(std::getenv(kFolderVariable)) + "/" + kStem + std::to_string(number);
  const int descriptor = ::open(path.c_str(), O_RDONLY);
  check(descriptor >= 0 && ::read(descriptor, file.get(), sizeof(File)) == sizeof(File) &&
        file->header.magic == kMagic);
  return file;
}

void counts() {
  Nccl nccl(load(), version);
  auto communicator = nccl.init(77, 4, 2);
  check(nccl.mask() == (version < 5 ? 6 : 1798));
  for (int i = 0; i < 1000; ++i) nccl.all_reduce(communicator, 512);
  nccl.send(communicator, 3);
  nccl.finalize(communicator);
  const auto file = counters();
  const Communicator seen = file->communicators[0];
  const Collective last = file->rings[0].collectives[999 % kRingCollectives];
  check(file->header.mask_address == reinterpret_cast<std::uintptr_t>(nccl.mask_address()));
  check(last.call == kAllReduce && last.is_in_bytes == (version > 1) && last.size == (version > 1 ? 2048 : 512));
  check(seen.id == 77 && seen.rank == 2 && seen.size == (version < 4 ? 0 : 4) && seen.use == kClosed);
  check(seen.queued == 1000 && seen.in_graphs == 0);
  check(seen.transfers == 1 && seen.peers[0].rank_plus_one == 4 && seen.peers[0].sent == 1);
}

// NCCL reports kernels on its proxy thread, and each channel of each.
void kernels() {
  ::setenv(kKernelEventsVariable, "1", 1);
  Nccl nccl(load(), version);
  auto communicator = nccl.init(1, 2, 0);
  check(nccl.mask() == (version < 5 ? 70 : 1862));
  void* first = nccl.all_reduce(communicator, 1);
  void* second = nccl.all_reduce(communicator, 1);
  std::jthread proxy([&nccl, communicator, first, second] {
    for (int channel = 0; channel < 4; ++channel) nccl.stop(nccl.start_kernel(communicator, first));
    nccl.start_kernel(communicator, second);
  });
  for (int i = 0; i < 100; ++i) nccl.all_reduce(communicator, 1);
  proxy.join();
  const Communicator seen = counters()->communicators[0];
  check(seen.queued == 102 && seen.started == 2 && seen.finished == 1);
}

void many() {
  Nccl nccl(load(), version);
  std::vector<std::jthread> threads(4);
  for (std::jthread& thread : threads) {
    thread = std::jthread([&] {
      std::vector<Nccl::Communicator> open(1000);
      for (auto& communicator : open) nccl.all_reduce(communicator = nccl.init(5, 2, 0), 1);
      for (const auto& communicator : open) nccl.finalize(communicator);
    });
  }
  threads.clear();
  check(counters()->header.uncounted > 0);
  auto last = nccl.init(9, 2, 0);
  nccl.all_reduce(last, 1);
  const Communicator seen = counters()->communicators[0];
  check(seen.id == 9 && seen.queued == 1);
}

void forks() {
  Nccl nccl(load(), version);
  auto parents = nccl.init(1, 2, 0);
  nccl.all_reduce(parents, 1);
  const pid_t child = ::fork();
  if (child == 0) {
    nccl.finalize(parents);
    auto own = nccl.init(2, 2, 1);
    for (int i = 0; i < 3; ++i) nccl.all_reduce(own, 1);
    nccl.all_reduce(parents, 1);
    ::_exit(0);
  }
  int status = -1;
  check(::waitpid(child, &status, 0) == child && status == 0);
  const Communicator seen = counters(0)->communicators[0];
  check(seen.queued == 1 && seen.use == kOpen && counters(1)->communicators[0].queued == 3);
}

// NCCL unloads the plugin with its last communicator, and a late callback must find it still there.
void unloads() {
  for (int round = 0; round < 3; ++round) {
    void* library = load();
    Nccl nccl(library, version);
    auto communicator = nccl.init(1, 2, 0);
    nccl.finalize(communicator);
    ::dlclose(library);
    nccl.all_reduce(communicator, 1);
  }
  check(counters()->header.used == 3);
}

void does_nothing() {
  Nccl nccl(load(), version);
  errno = EDOM;
  auto communicator = nccl.init(1, 2, 0);
  check(errno == EDOM && nccl.mask() == 0 && nccl.all_reduce(communicator, 1) == nullptr);
  nccl.finalize(communicator);
}

// Any system call but these kills the process. The clock is one only where the kernel has no vDSO for it.
void makes_no_system_call() {
  Nccl nccl(load(), version);
  auto communicator = nccl.init(1, 2, 0);
  const std::size_t heap = ::mallinfo2().uordblks;
  std::array<sock_filter, 5> rules{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_exit_group, 2, 0),
                                    BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_clock_gettime, 1, 0),
                                    BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)}};
  const sock_fprog filter{rules.size(), rules.data()};
  check(::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && ::prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
  for (int i = 0; i < 10000; ++i) {
    nccl.all_reduce(communicator, 1);
    nccl.send(communicator, i);
  }
  ::_exit(::mallinfo2().uordblks == heap ? 0 : 1);
}

void script() { whichrank::test::Script(load(), version).run(); }

const char* name_of_table(void* library) {
  auto* const* table =
      static_cast<const char* const*>(::dlsym(library, ("ncclProfiler_v" + std::to_string(version)).c_str()));
  return table == nullptr ? nullptr : table[0];
}

// Prints whose table NCCL would get.
void name() {
  const char* found = name_of_table(load());
  std::fputs(found == nullptr ? "none" : found, stdout);
}

// NCCL asks for its newest version first, and then for each older one.
void negotiates() {
  void* library = load();
  while (version > 1 && name_of_table(library) == nullptr) --version;
  name();
}

}  // namespace

int main(int argc, char** argv) {
  const std::map<std::string, void (*)()> scenarios{{"counts", counts},
                                                    {"kernels", kernels},
                                                    {"many", many},
                                                    {"forks", forks},
                                                    {"unloads", unloads},
                                                    {"does-nothing", does_nothing},
                                                    {"name", name},
                                                    {"script", script},
                                                    {"negotiates", negotiates},
                                                    {"makes-no-system-call", makes_no_system_call}};
  check(argc == 4 && scenarios.contains(argv[3]));
  // Not by LD_PRELOAD, since a sanitizer's library must come first.
  if (const char* cuda = std::getenv("FAKE_CUDA")) check(::dlopen(cuda, RTLD_NOW | RTLD_GLOBAL) != nullptr);
  plugin = argv[1];
  version = argv[2][0] - '0';
  scenarios.find(argv[3])->second();
}
