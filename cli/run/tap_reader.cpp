#include "cli/run/tap_reader.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <algorithm>

namespace whichrank::cli {
namespace {

constexpr std::uint64_t kTapChunk = 64 << 10;
constexpr std::uint64_t kIntactInRing = OutputRing::kSize - OutputRing::kLargestCopy;

}  // namespace

TapReader::TapReader(const OutputTap& tap) : position_(tap.start) {
  // The job's own descriptor is for writing only, so its file is opened again.
  if (tap.kind == OutputTap::Kind::file)
    file_ = Descriptor(::open(fmt::format("/proc/self/fd/{}", tap.descriptor.get()).c_str(), O_RDONLY | O_CLOEXEC));
  if (tap.kind != OutputTap::Kind::ring) return;
  const void* memory = ::mmap(nullptr, sizeof(OutputRing), PROT_READ, MAP_SHARED, tap.descriptor.get(), 0);
  if (memory != MAP_FAILED) ring_ = static_cast<const OutputRing*>(memory);
}

std::uint64_t TapReader::end() const {
  if (ring_ != nullptr) return ring_->copied;
  struct stat status{};
  return ::fstat(file_.get(), &status) == 0 ? status.st_size : 0;
}

void TapReader::skip_to_last(std::uint64_t bytes) {
  const std::uint64_t written = end();
  if (written <= position_ + bytes) return;
  skipped_ += written - bytes - position_;
  position_ = written - bytes;
}

std::string TapReader::read_ring() {
  for (;;) {
    // Half, so that the next bytes are not overwritten at once too.
    if (end() - position_ > kIntactInRing) skip_to_last(kIntactInRing / 2);
    const std::uint64_t start = position_ % OutputRing::kSize;
    std::string bytes(ring_->bytes + start, std::min({end() - position_, OutputRing::kSize - start, kTapChunk}));
    std::atomic_thread_fence(std::memory_order_acquire);
    if (end() - position_ <= kIntactInRing) return bytes;
  }
}

std::string TapReader::read() {
  std::string bytes;
  if (ring_ != nullptr) {
    bytes = read_ring();
  } else if (const std::uint64_t size = end(); size != position_ && file_) {
    if (size < position_) position_ = 0;  // it was truncated
    bytes.resize(kTapChunk);
    bytes.resize(std::max<ssize_t>(0, ::pread(file_.get(), bytes.data(), bytes.size(), static_cast<off_t>(position_))));
  }
  position_ += bytes.size();
  return bytes;
}

bool TapReader::is_at_line_start() const {
  const std::uint64_t size = ring_ != nullptr ? ring_->delivered.load() : end();
  if (size == 0) return true;
  if (ring_ != nullptr) return ring_->bytes[(size - 1) % OutputRing::kSize] == '\n';
  char last = 0;
  return ::pread(file_.get(), &last, 1, static_cast<off_t>(size - 1)) != 1 || last == '\n';
}

}  // namespace whichrank::cli
