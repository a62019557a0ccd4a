#pragma once

#include <optional>
#include <string_view>

namespace whichrank::diagnosis {

// Who printed a message, as far as the text before it says.
struct Origin {
  std::optional<int> rank;  // global
  std::optional<int> local_rank;
  std::optional<int> group_rank;
  std::optional<int> pid;
  std::optional<int> worker;  // its number in an inference engine
  std::string_view host;
  std::string_view group;  // "0" is the world
  std::string_view clock;  // where the program's own time starts
  std::string_view framework;
  bool later_replica = false;  // of a data-parallel engine, whose numbers start again from 0
  bool two_ranks = false;      // "[rank0]:[rank8]:": torchrun's role is called "rank", and the first is a local rank
  bool uncaught = false;       // "[rank8]: ", from PyTorch's hook for uncaught exceptions
  bool chatter = false;        // NCCL or UCX logged it below the level of a warning
};

Origin parse_origin(std::string_view before);

// Where in `text` another process's message starts, as happens when lines run together; npos if nowhere.
std::size_t find_message_start(std::string_view text);

// Whether `before` is nothing but prefixes, as opposed to the start of a sentence.
bool is_only_prefixes(std::string_view before);

}  // namespace whichrank::diagnosis
