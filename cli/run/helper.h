#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::cli {

// A process of ours that runs beside the job, and our end of a socket to it. Either side sees when the other has gone.
struct Helper {
  pid_t pid = -1;
  Descriptor socket{-1};

  explicit operator bool() const { return static_cast<bool>(socket); }
};

// Forks, and runs `body` with the child's end of the socket. The child has no descriptor but that and `kept`, so that
// it holds none of the job's pipes or locks. Empty if it could not start.
Helper start_helper(std::vector<int> kept, const std::function<void(int socket)>& body);

// Standard input, output and error are pointed at /dev/null instead. False if the open ones could not be listed.
bool close_descriptors(const std::function<bool(int)>& is_unwanted);

// Messages are plain structs, since both sides are one build. Sending never blocks.
bool send_bytes(int socket, const void* bytes, std::size_t size);
bool receive_bytes(int socket, void* bytes, std::size_t size, Seconds time_limit);

template <typename Message>
bool send_message(int socket, const Message& message) {
  return send_bytes(socket, &message, sizeof message);
}

// Empty after the time limit, or if the other side has gone.
template <typename Message>
std::optional<Message> receive_message(int socket, Seconds time_limit) {
  Message message{};
  return receive_bytes(socket, &message, sizeof message, time_limit) ? std::optional(message) : std::nullopt;
}

// Whether the other side has gone.
bool is_hung_up(int socket);

// Its letter in /proc, such as R or T; 0 if it is not there.
char process_state(pid_t pid);

// `root` and all its descendants.
std::vector<int> process_tree_of(int root);

// For poll(). An endless time gives -1.
int poll_milliseconds(Seconds time);

}  // namespace whichrank::cli
