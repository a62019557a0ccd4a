#pragma once

#include <csignal>
#include <functional>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::cli {

// The user's command. It stays in our process group and keeps standard input, so the terminal treats it as ever. Its
// output passes through us, by a pseudo-terminal if ours is a terminal.
class Child {
 public:
  // Called on other threads, after the bytes have been passed on. `channel` is 0 or 1.
  using OnOutput = std::function<void(int channel, std::string_view bytes)>;

  // Make it before any other thread, because it blocks the signals that it forwards.
  Child();

  // After an error, errno says why.
  Result<> start(std::vector<std::string> command, const OnOutput& on_output);

  // Forwards signals meanwhile. Returns waitpid's status once the command has ended and its output has been passed on.
  std::optional<int> wait(Seconds time);

  // Someone sent it a signal that ends a job, so its failure needs no verdict.
  bool was_interrupted() const { return was_interrupted_; }

 private:
  struct Channel {
    int destination = 0;
    Descriptor ours;
    Descriptor theirs;
    std::jthread relay;
  };

  void copy_window_size() const;

  sigset_t forwarded_{};
  sigset_t mask_before_{};
  pid_t pid_ = 0;
  std::vector<Channel> channels_;
  bool was_interrupted_ = false;
};

// Returns the command's exit code, or dies of the signal that killed it.
int end_like(int status);

// Runs a program without its standard output, and returns waitpid's status.
Result<int> run_quietly(std::vector<std::string> command);

}  // namespace whichrank::cli
