#include "lib/base/daemon.h"

#include <condition_variable>
#include <csignal>
#include <cstdio>
#include <thread>

namespace whichrank {

std::stop_token stop_on_signal() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  std::signal(SIGPIPE, SIG_IGN);

  const std::stop_source source;
  std::thread([signals, source] {
    int received = 0;
    sigwait(&signals, &received);
    source.request_stop();
  }).detach();
  return source.get_token();
}

bool sleep_for(Seconds time, const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

void exit_now(int status) {
  std::fflush(nullptr);
  std::_Exit(status);
}

}  // namespace whichrank
