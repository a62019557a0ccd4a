#pragma once

#include <cstddef>
#include <cstdint>

// docs/diagnosis.md states these.
namespace whichrank::diagnosis {

inline constexpr std::size_t kMaxLine = 64 << 10;  // a longer line is read in pieces
inline constexpr std::size_t kMaxQuote = 320;
inline constexpr std::size_t kMaxField = 160;
inline constexpr std::size_t kHeadSize = 128 << 10;  // of a whole file, from which its form is learned

inline constexpr std::size_t kMaxReport = 64 << 20;
inline constexpr std::size_t kMaxReportMemory = 256 << 20;  // for a dump's values, once they are parsed
inline constexpr std::size_t kMaxReportDepth = 64;

// A log of one repeated warning shrinks ten thousand times, so the ratio counts only past this size.
inline constexpr std::uint64_t kFreeExpansion = std::uint64_t{4} << 30;
inline constexpr std::size_t kMaxExpansion = 500;

inline bool expands_too_far(std::uint64_t packed, std::uint64_t unpacked) {
  return unpacked > kFreeExpansion && unpacked / kMaxExpansion > packed;
}

inline constexpr std::size_t kMaxLivePodRecords = 2048;  // distinct pairs of message and process
inline constexpr std::size_t kMaxFileRecords = 49152;
inline constexpr std::size_t kRecordsPerLabel = 256;  // more, for each pod or task in a shared file
inline constexpr std::size_t kMaxSharedFileRecords = 1 << 19;
inline constexpr std::size_t kMaxPodsInFile = 16384;

}  // namespace whichrank::diagnosis
