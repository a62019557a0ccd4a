#include "lib/probes/memory.h"

#include <algorithm>

#include "lib/checks/gpus.h"

namespace whichrank::probes {
namespace {

constexpr std::uint64_t kPageBytes = 2 << 20;
constexpr std::uint64_t kRoomForNewcomer = 1 << 30;  // a context takes about half of this on an H200
constexpr std::uint64_t kMostBytesIfShared = 256 << 20;

// Pieces are small enough that the work queued on two ends within milliseconds, and far larger than the L2 cache.
constexpr std::uint64_t kPiecesPerGpu = 16;

// Our own page tables take less than this share of the GPU's memory.
constexpr std::uint64_t kPageTableShare = 4096;

}  // namespace

void MemoryTest::run(ProbeStep& step) {
  if (!sweep(step)) {
    gpu_.wait();
    for (Buffer& piece : pieces_) release(piece);
    gpu_.info().others_bytes = static_cast<std::int64_t>(taken_by_others_);
    reporter_.gpu(gpu_.info());
    gpu_.expect_no_mismatch();
    sweep(step);
  }
  gpu_.expect_no_mismatch();
}

// The pattern is written everywhere before any of it is read, so that two addresses of one cell show.
bool MemoryTest::sweep(ProbeStep& step) {
  const Pattern pattern = fresh_pattern();
  double writing = 0;
  double reading = 0;
  pieces_.clear();
  // The second round takes what the IPC test's importer held until it ended.
  for (int round = 0; round < (must_share() ? 1 : 2); ++round) {
    const std::size_t first = pieces_.size();
    if (!sweep_pieces(first, Pass::take_and_fill, pattern, writing)) return false;
    if (pieces_.empty()) throw Failure(Outcome::busy, "too little memory is free");
    if (!sweep_pieces(first, Pass::verify, pattern, reading)) return false;
  }
  const auto bytes = static_cast<double>(held_);
  step.figures["bytes"] = bytes;
  step.figures["bytes_per_second"] = 2 * bytes / (writing + reading);
  step.figures["write_bytes_per_second"] = bytes / writing;
  step.figures["read_bytes_per_second"] = bytes / reading;
  return sweep_and_release_pieces({.seed = pattern.seed, .flip = ~pattern.flip});
}

bool MemoryTest::must_share() const { return checks::is_shared(gpu_.info()) || gpu_.info().unified_memory; }

std::uint64_t MemoryTest::bytes_to_take() const {
  const std::uint64_t available = gpu_.device().free_bytes() + held_;
  std::uint64_t bytes = must_share() ? std::min(kMostBytesIfShared, available / 8)
                                     : available - std::min(kRoomForNewcomer, available / 8);
  if (const std::uint64_t most = gpu_.plan().most_memory_bytes; most > 0)
    bytes = std::min(bytes, std::max(most, kPageBytes));
  return (bytes - std::min(bytes, held_)) / kPageBytes * kPageBytes;
}

void MemoryTest::take_piece() {
  const std::uint64_t pages = static_cast<std::uint64_t>(gpu_.info().total_bytes) / kPiecesPerGpu / kPageBytes;
  const std::uint64_t piece_bytes = std::max<std::uint64_t>(pages, 2) * kPageBytes;
  const std::uint64_t wanted = bytes_to_take();
  const std::uint64_t bytes = wanted < piece_bytes * 3 / 2 ? wanted : piece_bytes;
  if (bytes == 0) return;
  try {
    pieces_.push_back({.address = gpu_.device().allocate_piece(bytes), .bytes = bytes, .offset = held_});
    held_ += bytes;
  } catch (const Failure& failure) {
    if (failure.outcome != Outcome::busy) throw;
  }
}

// The next piece is taken and queued while one runs, so that the GPU is never idle. Each is timed by events of its
// own, so that a pause of this process is not taken for slow memory.
bool MemoryTest::sweep_pieces(std::size_t first, Pass pass, Pattern pattern, double& seconds) {
  kernels::Device& device = gpu_.device();
  const auto start_event = [](std::size_t piece) { return static_cast<int>(piece % 2 * 2); };
  if (!is_alone()) return false;
  for (std::size_t next = first; next <= pieces_.size(); ++next) {
    if (pass == Pass::take_and_fill) take_piece();
    if (next < pieces_.size()) {
      device.record(start_event(next));
      if (pass == Pass::take_and_fill) gpu_.fill(pieces_[next], pattern);
      if (pass == Pass::verify) gpu_.verify(pieces_[next], pattern);
      device.record(start_event(next) + 1);
    }
    if (next == first) continue;
    const int start = start_event(next - 1);
    if (!wait_while_alone(start + 1)) return false;
    seconds += device.seconds_between(start, start + 1);
  }
  return true;
}

// Releasing memory takes the driver as long as writing and reading it takes the GPU, so the two overlap.
bool MemoryTest::sweep_and_release_pieces(Pattern pattern) {
  for (std::size_t next = 0; next <= pieces_.size(); ++next) {
    if (next < pieces_.size()) {
      gpu_.fill(pieces_[next], pattern);
      gpu_.verify(pieces_[next], pattern);
      gpu_.device().record(static_cast<int>(next % 2));
    }
    if (next == 0) continue;
    if (!wait_while_alone(static_cast<int>((next - 1) % 2))) return false;
    release(pieces_[next - 1]);
  }
  return true;
}

bool MemoryTest::wait_while_alone(int event) {
  return gpu_.wait_for(event, [this] { return is_alone(); });
}

bool MemoryTest::is_alone() {
  if (must_share()) return true;  // it takes too little to matter
  const std::uint64_t available = gpu_.device().free_bytes() + held_;
  most_available_ = std::max(most_available_, available);
  taken_by_others_ = most_available_ - available;
  return taken_by_others_ <= static_cast<std::uint64_t>(gpu_.info().total_bytes) / kPageTableShare;
}

void MemoryTest::release(Buffer& piece) {
  if (piece.bytes > 0) gpu_.device().release_piece(piece.address, piece.bytes);
  held_ -= std::exchange(piece.bytes, 0);
}

}  // namespace whichrank::probes
