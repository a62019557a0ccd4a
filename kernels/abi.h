#pragma once

#include <cmath>
#include <cstdint>

// What the kernels and the host must agree on: arguments, patterns and sums. Compiled for both.

#if defined(__CUDACC__) || defined(__HIPCC__)
#define WHICHRANK_BOTH __host__ __device__ inline
#else
#define WHICHRANK_BOTH inline
#endif

namespace whichrank::kernels {

using Address = std::uint64_t;
using Word = unsigned long long;  // the type that atomic functions take

constexpr unsigned kBlockThreads = 256;

// Memory

constexpr unsigned kCellsPerThread = 4;
constexpr unsigned kCellsPerBlock = kBlockThreads * kCellsPerThread;

struct alignas(16) Cell {
  Word low;
  Word high;
};

struct Pattern {
  Word seed;
  Word flip;  // all ones for the inverse

  // No two cells are alike, so an address line that is stuck shows as well as a bit that is.
  WHICHRANK_BOTH Cell at(Word index) const {
    const Word mixed = (index + seed) * 0x9E3779B97F4A7C15ULL;
    return {mixed ^ flip, (mixed << 32U | mixed >> 32U) ^ 0xA5A5A5A55A5A5A5AULL ^ flip};
  }
};

struct Mismatches {
  Word bits;
  Word first_bit;  // counted from the buffer's start
};

struct SweepArguments {
  Address cells;
  Word count;
  Word first;  // the index of the first cell, where the buffer is a piece of a larger one
  Pattern pattern;
  Address mismatches;
};

// Compute

constexpr unsigned kMostUnits = 1024;
constexpr unsigned kChainLength = 96;
constexpr unsigned kSharedWords = 4096;
constexpr unsigned kTile = 16;
constexpr unsigned kRowWords = 8;  // so a row has 8 numbers of TF32, 16 of FP16 or BF16, and 32 of INT8 or FP8
constexpr unsigned kTiles = 4;
constexpr unsigned kTensorSteps = 8;

enum Circuit : unsigned {
  kInteger,
  kFloat32,
  kFloat64,
  kSharedMemory,
  kTensorFp16,
  kTensorBf16,
  kTensorTf32,
  kTensorInt8,
  kTensorFp8,  // E4M3
  kCircuits
};
constexpr Circuit kFirstTensor = kTensorFp16;

WHICHRANK_BOTH constexpr unsigned bit_of(Circuit circuit) { return 1U << circuit; }
constexpr unsigned kAllTensorCircuits = bit_of(kCircuits) - bit_of(kFirstTensor);

using Tiles = std::uint32_t[kTiles][kTile][kRowWords];

// The operands in one format, A by rows and B by columns, and the bits of their product: FP32, or INT32 for INT8.
struct alignas(32) Matrices {
  Tiles a;
  Tiles b;
  std::uint32_t product[kTile][kTile];
};

// Every block does the same sums, wherever it runs.
struct Answers {
  std::uint32_t of_thread[kFirstTensor][kBlockThreads];
  Matrices matrices[kCircuits - kFirstTensor];
};

struct UnitResult {
  std::uint32_t tested;  // a bit for each circuit
  std::uint32_t wrong;
};

struct ComputeArguments {
  Address answers;
  Address units;
  std::uint32_t rounds;
  std::uint32_t zero;  // keeps the compiler from doing the rounds just once
};

WHICHRANK_BOTH std::uint32_t mix(std::uint32_t value) {
  value = (value ^ value >> 15U) * 0x2C1B3C6DU;
  return (value ^ value >> 12U) + 0x297A2D39U;
}

template <typename To, typename From>
WHICHRANK_BOTH To same_bits(From from) {
  To to;
  __builtin_memcpy(&to, &from, sizeof to);
  return to;
}

// In each chain every bit of a result feeds the next operands, so no error is rounded away. A fused multiply-add is
// exactly specified, and gives the same bits on any processor.

WHICHRANK_BOTH std::uint32_t integer_chain(std::uint32_t state) {
  for (unsigned i = 0; i < kChainLength; ++i)
    state = mix(state) + static_cast<std::uint32_t>(Word{state} * (state | 1U) >> 32U);
  return state;
}

WHICHRANK_BOTH std::uint32_t float32_chain(std::uint32_t state) {
  for (unsigned i = 0; i < kChainLength; ++i) {
    const auto a = same_bits<float>(0x3F800000U | state >> 9U);
    const auto b = same_bits<float>(0x40000000U | (state & 0x807FFFFFU));
    state = mix(state) ^ same_bits<std::uint32_t>(fmaf(a, b, a));
  }
  return state;
}

WHICHRANK_BOTH std::uint32_t float64_chain(std::uint32_t state) {
  for (unsigned i = 0; i < kChainLength; ++i) {
    const std::uint32_t next = mix(state);
    const auto a = same_bits<double>(0x3FF0000000000000ULL | Word{state} << 20U | next >> 12U);
    const auto b = same_bits<double>(0x4000000000000000ULL | Word{next} << 20U | state >> 12U);
    const auto bits = same_bits<Word>(fma(a, b, a));
    state = next ^ static_cast<std::uint32_t>(bits) ^ static_cast<std::uint32_t>(bits >> 32U);
  }
  return state;
}

// Each thread reads words that another wrote.
template <typename Load>
WHICHRANK_BOTH std::uint32_t shared_chain(unsigned thread, Load load) {
  std::uint32_t state = 0;
  for (unsigned i = kBlockThreads - 1 - thread; i < kSharedWords; i += kBlockThreads) state = mix(state) ^ load(i);
  return state;
}

// Each step multiplies another pair of tiles, and all steps add up.
WHICHRANK_BOTH unsigned tile_of_a(unsigned step) { return step % kTiles; }
WHICHRANK_BOTH unsigned tile_of_b(unsigned step) { return (step + step / kTiles) % kTiles; }

}  // namespace whichrank::kernels
