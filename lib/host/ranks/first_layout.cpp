#include "lib/host/ranks/first_layout.h"

#include <algorithm>

#include "lib/host/ranks/counter_rings.h"

namespace whichrank::host::first_layout {
namespace {

constexpr std::uint64_t kFirstMagic = 0x3130'6b6e'6172'6877;

struct alignas(64) FirstHeader {
  std::uint64_t magic;
  std::uint64_t began_ns;
  std::uint64_t caller;
  std::int32_t pid;
  std::int32_t rank;
  std::uint32_t mode;
  std::uint32_t used;
  std::uint32_t uncounted;
};

struct alignas(64) FirstCommunicator {
  std::uint32_t use;
  std::int32_t rank;
  std::int32_t size;
  std::uint32_t in_graphs;
  std::uint64_t id;
  std::uint64_t queued;
  std::uint64_t started;
  std::uint64_t finished;
  std::uint64_t transfers;
  std::uint64_t next_sequence[5];
  char gpu[16];
  counter_file::Peer peers[8];
  std::uint32_t recent[64];
};

}  // namespace

counter_file::Header read_header(const Descriptor& file) {
  FirstHeader old{};
  if (!read_at(file, 0, &old) || old.magic != kFirstMagic) return {};
  return {.magic = old.magic,
          .began_ns = old.began_ns,
          .caller = old.caller,
          .pid = old.pid,
          .rank = old.rank,
          .mode = old.mode,
          .used = old.used,
          .uncounted = old.uncounted};
}

std::vector<counter_file::Communicator> read_communicators(const Descriptor& file, std::size_t count) {
  std::vector<FirstCommunicator> written(count);
  if (!read_at(file, sizeof(FirstHeader), written.data(), count)) return {};
  std::vector<counter_file::Communicator> all;
  for (const FirstCommunicator& old : written) {
    all.push_back({.use = old.use,
                   .rank = old.rank,
                   .size = old.size,
                   .in_graphs = old.in_graphs != 0,
                   .id = old.id,
                   .queued = old.queued,
                   .started = old.started,
                   .finished = old.finished,
                   .transfers = old.transfers});
    std::ranges::copy(old.gpu, all.back().gpu);
    std::ranges::copy(old.peers, all.back().peers);
  }
  return all;
}

}  // namespace whichrank::host::first_layout
