// Moves a job's output from our pipe to the job's real one, and leaves a copy in a ring for the watcher.
// usage: output-relay CONTROL (SOURCE DESTINATION RING)...    all are descriptors, and all signals are blocked
//
// splice() moves bytes from pipe to pipe, so this process never holds any. A standby process has the same descriptors,
// and takes over if this one is killed. Both end when the last of the job's processes has closed its output.

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdlib>

#include "lib/model/output_ring.h"

namespace {

using whichrank::OutputRing;

constexpr int kMostChannels = 2;
constexpr int kArgumentsOfChannel = 3;

struct Channel {
  int source = -1;  // -1 once it is closed
  int destination = -1;
  OutputRing* ring = nullptr;
  std::size_t undelivered = 0;  // at the head of the source, and already in the ring
};

class Relay {
 public:
  Relay(int control, const std::array<Channel, kMostChannels>& channels) : control_(control), channels_(channels) {}

  int run() {
    if (!replace_standby()) return EXIT_FAILURE;
    while (channels_[0].source >= 0 || channels_[1].source >= 0) step();
    if (standby_ > 0) ::kill(standby_, SIGKILL);
    return EXIT_SUCCESS;
  }

 private:
  void step() {
    std::array<pollfd, 2 + 2 * kMostChannels> wanted{{{control_, POLLIN, 0}, {standby_link_, POLLIN, 0}}};
    for (int i = 0; i < kMostChannels; ++i) {
      const Channel& channel = channels_[i];
      const bool needs_room = channel.undelivered > 0;
      wanted[2 + 2 * i] = {needs_room ? -1 : channel.source, POLLIN, 0};
      wanted[3 + 2 * i] = {channel.destination, static_cast<short>(needs_room ? POLLOUT : 0), 0};
    }
    if (::poll(wanted.data(), wanted.size(), -1) <= 0) return;

    bool is_standby_outdated = wanted[1].revents != 0;
    for (int i = 0; i < kMostChannels; ++i) {
      if (wanted[2 + 2 * i].revents == 0 && wanted[3 + 2 * i].revents == 0) continue;
      const bool has_reader = (wanted[3 + 2 * i].revents & POLLERR) == 0;
      if (has_reader && move(channels_[i])) continue;
      // Closing the source gives the job the SIGPIPE that it would have got. The standby must let go of it too.
      ::close(channels_[i].source);
      ::close(channels_[i].destination);
      channels_[i] = {};
      is_standby_outdated = true;
    }
    if (is_standby_outdated && (channels_[0].source >= 0 || channels_[1].source >= 0)) replace_standby();
    if (wanted[0].revents != 0) answer();
  }

  // False once the source has ended, or the destination has no reader.
  bool move(Channel& channel) {
    if (channel.undelivered == 0) {
      const ssize_t size = ::tee(channel.source, scratch_[1], OutputRing::kLargestCopy, SPLICE_F_NONBLOCK);
      if (size <= 0) return size < 0;
      copy_from_scratch(*channel.ring, size);
      channel.undelivered = size;
    }
    const ssize_t moved =
        ::splice(channel.source, nullptr, channel.destination, nullptr, channel.undelivered, SPLICE_F_NONBLOCK);
    if (moved <= 0) return moved < 0 && errno != EPIPE;
    channel.undelivered -= moved;
    channel.ring->delivered = channel.ring->copied - channel.undelivered;
    return true;
  }

  void copy_from_scratch(OutputRing& ring, std::size_t size) {
    while (size > 0) {
      const std::size_t start = ring.copied % OutputRing::kSize;
      const ssize_t count = ::read(scratch_[0], ring.bytes + start, std::min(size, OutputRing::kSize - start));
      if (count <= 0) return;
      ring.copied += count;
      size -= count;
    }
  }

  // `whichrank run` asks before it starts the job, and again before it exits: a container or a Slurm step ends with it,
  // and takes this process along. So the destination is enlarged to take all that is still on its way.
  void answer() {
    char request = 0;
    const ssize_t size = ::recv(control_, &request, 1, MSG_DONTWAIT);
    if (size == 0) control_ = -1;
    if (size != 1) return;
    for (Channel& channel : channels_) {
      if (pollfd held{channel.source, POLLIN, 0}; ::poll(&held, 1, 0) != 1 || (held.revents & POLLIN) == 0) continue;
      const int room = ::fcntl(channel.source, F_GETPIPE_SZ);
      ::fcntl(channel.destination, F_SETPIPE_SZ, ::fcntl(channel.destination, F_GETPIPE_SZ) + room);
      // The first delivers what the ring has already, and the second the rest.
      if (move(channel)) move(channel);
    }
    ::send(control_, &request, 1, MSG_NOSIGNAL);
  }

  // Also returns in the standby, once that has taken over and has a standby of its own. False if it cannot work.
  bool replace_standby() {
    for (;;) {
      if (scratch_[0] < 0 && ::pipe2(scratch_.data(), O_NONBLOCK) != 0) return false;
      std::array<int, 2> link{-1, -1};
      const pid_t child = ::pipe(link.data()) == 0 ? ::fork() : -1;
      ::close(standby_link_);
      if (child == 0) {
        stand_by(link);
        continue;
      }
      if (standby_ > 0) ::kill(standby_, SIGKILL);
      standby_ = child;
      standby_link_ = child > 0 ? link[0] : -1;
      ::close(link[1]);
      if (child < 0) ::close(link[0]);
      return true;
    }
  }

  // Each of the two holds one end of `link`, and sees by it when the other has gone.
  void stand_by(const std::array<int, 2>& link) {
    for (const int unneeded : {link[0], scratch_[0], scratch_[1]}) ::close(unneeded);
    for (pollfd active{link[1], 0, 0}; ::poll(&active, 1, -1) != 1;) {
    }
    ::close(link[1]);
    scratch_ = {-1, -1};
    standby_ = -1;
    standby_link_ = -1;
    for (Channel& channel : channels_) channel.undelivered = 0;
  }

  int control_;
  std::array<Channel, kMostChannels> channels_;
  std::array<int, 2> scratch_{-1, -1};  // a pipe, because tee() copies only into one
  pid_t standby_ = -1;
  int standby_link_ = -1;
};

int descriptor(const char* argument) { return static_cast<int>(std::strtol(argument, nullptr, 10)); }

}  // namespace

int main(int argc, char** argv) {
  const int count = (argc - 2) / kArgumentsOfChannel;
  if (count < 1 || count > kMostChannels) return EXIT_FAILURE;
  std::array<Channel, kMostChannels> channels;
  char** arguments = argv + 2;
  for (int i = 0; i < count; ++i, arguments += kArgumentsOfChannel) {
    void* ring = ::mmap(nullptr, sizeof(OutputRing), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor(arguments[2]), 0);
    if (ring == MAP_FAILED) return EXIT_FAILURE;
    channels[i] = {descriptor(arguments[0]), descriptor(arguments[1]), static_cast<OutputRing*>(ring)};
  }
  // A sandbox may forbid these calls. Failing now leaves the job its own output.
  if (::tee(channels[0].source, channels[0].destination, 0, 0) != 0 ||
      ::splice(channels[0].source, nullptr, channels[0].destination, nullptr, 0, 0) != 0) {
    return EXIT_FAILURE;
  }
  ::signal(SIGCHLD, SIG_IGN);
  return Relay(descriptor(argv[1]), channels).run();
}
