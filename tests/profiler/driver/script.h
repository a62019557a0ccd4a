#pragma once

#include <sys/wait.h>
#include <unistd.h>

#include <deque>
#include <iostream>
#include <vector>

#include "tests/profiler/driver/nccl.h"

namespace whichrank::test {

// Plays a rank and its GPU by the words on standard input. Calls go to the newest communicator, or the one in `use`.
class Script {
 public:
  Script(void* library, int version) : nccl_(library, version) {}

  void run() {
    for (std::string word; std::cin >> word;) {
      if (!make_call(word) && !manage_nccl(word)) manage_gpu(word);
    }
  }

 private:
  static std::uintptr_t number() {
    std::uintptr_t value = 0;
    check(static_cast<bool>(std::cin >> value));
    return value;
  }

  template <typename Result = void, typename... Arguments>
  static Result cuda(const char* function, Arguments... arguments) {
    return reinterpret_cast<Result (*)(Arguments...)>(::dlsym(RTLD_DEFAULT, function))(arguments...);
  }

  // "AllReduce COUNT", "Send COUNT PEER"
  bool make_call(const std::string& name) {
    std::uint8_t function = 0;
    while (function < Nccl::kCalls.size() && name != Nccl::kCalls.at(function)) ++function;
    if (function == Nccl::kCalls.size()) return false;
    Nccl::Call call{.communicator = communicator_,
                    .function = function,
                    .count = number(),
                    .peer = function >= Nccl::kSend ? static_cast<int>(number()) : 0,
                    .stream = reinterpret_cast<void*>(stream_),  // NOLINT(performance-no-int-to-ptr)
                    .is_captured = is_capturing_,
                    .hides_launch = std::exchange(hides_launch_, false) || is_capturing_};
    nccl_.enqueue(call);
    call.hides_launch = false;
    if (is_capturing_) graph_.push_back(call);
    return true;
  }

  bool manage_nccl(const std::string& word) {
    if (word == "init") {  // ID SIZE, as rank 0
      const std::uint64_t id = number();
      communicator_ = &communicators_.emplace_back(nccl_.init(id, static_cast<int>(number()), 0));
    } else if (word == "use") {
      communicator_ = &communicators_.at(number());
    } else if (word == "finalize") {
      nccl_.finalize(*communicator_);
    } else if (word == "[") {
      Nccl::start_group();
    } else if (word == "]") {
      nccl_.end_group();
    } else if (word == "unlaunched") {
      hides_launch_ = true;
    } else if (word == "replay") {
      for (const Nccl::Call& call : graph_) nccl_.launch(call);
    } else if (word == "events-off") {
      mask_ = nccl_.mask();
      nccl_.set_mask(0);
    } else if (word == "events-on") {
      nccl_.set_mask(mask_);
    } else if (word == "fork") {
      call_in_child();
    } else {
      return false;
    }
    return true;
  }

  void manage_gpu(const std::string& word) {
    if (word == "stream") {
      stream_ = number();
    } else if (word == "advance") {
      cuda("fake_advance", stream_);
    } else if (word == "capture") {
      is_capturing_ = number() != 0;
      cuda("fake_capture", stream_, is_capturing_);
    } else if (word == "context") {
      cuda("fake_context", number());
    } else if (word == "reset") {
      cuda("fake_reset");
    } else {
      check(word == "markers");
      std::cout << cuda<std::size_t>("fake_markers") << '\n' << std::flush;
    }
  }

  void call_in_child() {
    const pid_t child = ::fork();
    if (child == 0) {
      Nccl::Communicator own = nccl_.init(1, 2, 1);
      nccl_.all_reduce(own, 1);
      nccl_.all_reduce(*communicator_, 1);
      ::_exit(0);
    }
    int status = -1;
    check(::waitpid(child, &status, 0) == child && status == 0);
  }

  Nccl nccl_;
  std::deque<Nccl::Communicator> communicators_;
  Nccl::Communicator* communicator_ = nullptr;
  std::vector<Nccl::Call> graph_;
  std::uintptr_t stream_ = 0;
  int mask_ = 0;
  bool is_capturing_ = false;
  bool hides_launch_ = false;
};

}  // namespace whichrank::test
