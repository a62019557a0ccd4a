// A process with threads that are stuck in different ways. Each prints "NAME TID" and then blocks.
// With the argument "vfork", one more thread is in state D. A line on standard input asks how many signals it has had.

#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string_view>
#include <thread>

namespace job {

std::mutex queue_lock;
std::atomic<bool> is_ready;
std::atomic<int> signals;

void announce(const char* name) { std::printf("%s %d\n", name, ::gettid()); }

// Code that does not expect EINTR would fail in the same way.
void end_process() { std::_Exit(3); }

[[gnu::noinline]] void take_batch() {
  announce("locker");
  const std::lock_guard guard(queue_lock);  // waits for the lock
  end_process();
}

[[gnu::noinline]] void spin() {
  announce("spinner");
  while (!is_ready) continue;  // spins
  end_process();
}

[[gnu::noinline]] void wait_for_event() {
  epoll_event event{};
  const int events = ::epoll_create1(0);
  announce("poller");
  ::epoll_wait(events, &event, 1, -1);  // waits for an event
  end_process();
}

[[gnu::noinline]] void receive() {
  int ends[2];
  const timeval hour{.tv_sec = 3600, .tv_usec = 0};
  ::socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
  ::setsockopt(ends[0], SOL_SOCKET, SO_RCVTIMEO, &hour, sizeof hour);
  announce("receiver");
  char byte = 0;
  if (::read(ends[0], &byte, 1) <= 0) end_process();  // waits for a byte
}

[[gnu::noinline]] void count_signals(sigset_t counted) {
  std::signal(SIGRTMIN, [](int) { ++signals; });
  ::pthread_sigmask(SIG_UNBLOCK, &counted, nullptr);
  announce("signalled");
  while (true) ::sleep(3600);
}

// The kernel keeps a parent in state D until the child of its vfork ends.
int stay_in_state_d() {
  announce("forker");
  alignas(16) static char stack[1 << 16];
  const auto child = [](void*) { return ::prctl(PR_SET_PDEATHSIG, SIGKILL) + ::pause(); };
  return ::clone(child, stack + sizeof stack, CLONE_VFORK | SIGCHLD, nullptr);
}

}  // namespace job

int main(int argc, char** argv) {
  ::prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY);  // for a machine with Yama
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  sigset_t counted;
  ::sigemptyset(&counted);
  ::sigaddset(&counted, SIGRTMIN);
  ::pthread_sigmask(SIG_BLOCK, &counted, nullptr);
  job::queue_lock.lock();
  std::printf("owner %ju\n", reinterpret_cast<std::uintptr_t>(&job::queue_lock.native_handle()->__data.__owner));
  for (const auto body : {job::take_batch, job::spin, job::wait_for_event, job::receive}) std::thread(body).detach();
  std::thread(job::count_signals, counted).detach();
  if (argc > 1 && std::string_view(argv[1]) == "vfork") std::thread(job::stay_in_state_d).detach();
  job::announce("main");
  while (std::getchar() != EOF) std::printf("%d\n", job::signals.load());
  std::_Exit(0);
}
