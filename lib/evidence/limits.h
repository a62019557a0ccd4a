#pragma once

#include <cstddef>

// docs/diagnosis.md states these.
namespace whichrank::diagnosis {

inline constexpr std::size_t kMaxLine = 64 << 10;  // a longer line is read in pieces
inline constexpr std::size_t kMaxQuote = 320;
inline constexpr std::size_t kMaxField = 160;
inline constexpr std::size_t kHeadSize = 128 << 10;  // of a whole file, from which its form is learned

inline constexpr std::size_t kMaxReport = 64 << 20;
inline constexpr std::size_t kMaxReportValues = 2 << 20;
inline constexpr std::size_t kMaxReportDepth = 64;

inline constexpr std::size_t kFreeExpansion = 64 << 20;  // gzip may expand to this at any ratio
inline constexpr std::size_t kMaxExpansion = 500;

inline constexpr std::size_t kMaxLivePodRecords = 2048;  // distinct pairs of message and process
inline constexpr std::size_t kMaxFileRecords = 49152;
inline constexpr std::size_t kMaxPodsInFile = 16384;

}  // namespace whichrank::diagnosis
