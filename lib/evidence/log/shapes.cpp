#include "lib/evidence/log/shapes.h"

#include <cstring>

namespace whichrank::diagnosis {
namespace {

constexpr std::size_t kSlots = 4096;
constexpr std::size_t kWorthRemembering = 1024;  // lines: a folder may hold thousands of short files

using Bytes = unsigned char __attribute__((vector_size(16)));
__extension__ using Wide = unsigned __int128;

std::uint64_t mix(std::uint64_t hash, Bytes bytes) {
  const Bytes digits = bytes - '0';
  bytes -= digits & reinterpret_cast<Bytes>(digits < 10);
  std::uint64_t halves[2];
  std::memcpy(halves, &bytes, sizeof halves);
  const Wide product = static_cast<Wide>(halves[0] ^ 0x9E3779B97F4A7C15) * (halves[1] ^ 0xC2B2AE3D27D4EB4F ^ hash);
  return static_cast<std::uint64_t>(product) ^ static_cast<std::uint64_t>(product >> 64);
}

}  // namespace

std::uint64_t shape_of(std::string_view text) {
  std::uint64_t hash = text.size() * 0xD6E8FEB86659FD93;
  Bytes bytes{};
  if (text.size() < sizeof bytes) {
    text.copy(reinterpret_cast<char*>(&bytes), text.size());
    return mix(hash, bytes);
  }
  for (std::size_t at = 0; at + sizeof bytes < text.size(); at += sizeof bytes) {
    std::memcpy(&bytes, text.data() + at, sizeof bytes);
    hash = mix(hash, bytes);
  }
  std::memcpy(&bytes, text.data() + text.size() - sizeof bytes, sizeof bytes);
  return mix(hash, bytes);
}

const std::vector<Hit>& ShapeScanner::scan(const Batch& batch) {
  const std::vector<Batch::Line>& lines = batch.lines();
  lines_ += lines.size();
  if (!remember_ || lines_ < kWorthRemembering) return scanner_.scan(batch.text());
  known_.resize(kSlots);
  shapes_.clear();
  for (const Batch::Line& line : lines) shapes_.push_back(shape_of(batch.text(line)));
  hits_.clear();
  std::size_t unsearched = 0;
  for (std::size_t i = 0; i < lines.size(); ++i) {
    const Known& known = known_[shapes_[i] % kSlots];
    if (known.shape != shapes_[i]) continue;
    if (unsearched < i) search(batch, unsearched, i);
    unsearched = i;
    if (known.shape != shapes_[i]) continue;  // that search took its slot
    for (std::size_t hit = 0; hit < known.count; ++hit)
      hits_.push_back({known.literals[hit], lines[i].begin + known.ends[hit]});
    unsearched = i + 1;
  }
  if (unsearched < lines.size()) search(batch, unsearched, lines.size());
  return hits_;
}

void ShapeScanner::search(const Batch& batch, std::size_t first, std::size_t end) {
  const std::vector<Batch::Line>& lines = batch.lines();
  const std::uint32_t base = lines[first].begin;
  const std::vector<Hit>& found = scanner_.scan(batch.text().substr(base, lines[end - 1].end + 1 - base));
  auto hit = found.begin();
  for (std::size_t i = first; i < end; ++i) {
    Known& known = known_[shapes_[i] % kSlots];
    known.shape = shapes_[i];
    known.count = 0;
    for (; hit != found.end() && base + hit->end <= lines[i].end + 1; ++hit) {
      hits_.push_back({hit->literal, base + hit->end});
      const std::uint32_t end_in_line = base + hit->end - lines[i].begin;
      if (known.count == known.ends.size() || end_in_line > UINT16_MAX || hit->literal > UINT16_MAX) {
        known.shape = ~shapes_[i];  // which belongs in another slot, so nothing will match it
        continue;
      }
      known.literals[known.count] = hit->literal;
      known.ends[known.count++] = end_in_line;
    }
  }
}

}  // namespace whichrank::diagnosis
