#pragma once

#include <optional>
#include <utility>

#include "lib/base/clock.h"
#include "lib/base/file.h"

namespace whichrank::probes {

// One end of a link between two of our processes, for plain structures and descriptors.
class Channel {
 public:
  Channel() = default;
  explicit Channel(Descriptor socket) : socket_(std::move(socket)) {}
  static std::pair<Channel, Channel> pair();

  int descriptor() const { return socket_.get(); }

  // Nothing happens if the other end is gone.
  void send(const void* message, std::size_t bytes, int descriptor = -1) const;

  // The descriptor that came with the message, which may be none; nothing once the other end is closed.
  std::optional<Descriptor> receive(void* message, std::size_t bytes) const;

  // Says that no more will be sent, and waits until the other end is closed.
  void finish(Seconds timeout) const;

 private:
  Descriptor socket_;
};

}  // namespace whichrank::probes
