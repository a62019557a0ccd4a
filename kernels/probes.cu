// The GPU kernels, for CUDA and HIP alike. Only the unit's number and the matrix instruction differ.

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#else
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#include <mma.h>
#endif

#include "kernels/abi.h"

// The tests compile this file again with a unit that miscalculates.
#ifndef WHICHRANK_RESULT
#define WHICHRANK_RESULT(value, circuit) (value)
#endif

namespace whichrank::kernels {

__device__ inline unsigned unit_number() {
#ifdef __HIPCC__
  return __smid() % kMostUnits;
#else
  unsigned number;
  asm volatile("mov.u32 %0, %%smid;" : "=r"(number));
  return number % kMostUnits;
#endif
}

__device__ inline void note_mismatch(Address mismatches, Word index, Word low, Word high) {
  auto* found = reinterpret_cast<Mismatches*>(mismatches);
  const Word bit = low != 0 ? __ffsll(static_cast<long long>(low)) - 1 : __ffsll(static_cast<long long>(high)) + 63;
  atomicAdd(&found->bits, static_cast<Word>(__popcll(low) + __popcll(high)));
  atomicMin(&found->first_bit, index * 128 + bit);
}

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx940__) || defined(__gfx942__) || defined(__gfx950__)

constexpr bool kHasTensor = true;

// Lane l holds row l % 16 of A and column l % 16 of B and of the product, each from place 4 * (l / 16) on.
__device__ inline bool tensor_is_right(const Answers& answers, unsigned zero) {
  using Halves = __attribute__((ext_vector_type(4))) _Float16;
  using Floats = __attribute__((ext_vector_type(4))) float;
  const unsigned line = threadIdx.x % kTile;
  const unsigned first = threadIdx.x % 64 / kTile * 4;
  Halves a[kTiles];
  Halves b[kTiles];
  for (unsigned tile = 0; tile < kTiles; ++tile) {
    for (unsigned i = 0; i < 4; ++i) {
      a[tile][i] = tile_value(zero, tile, line, first + i);
      b[tile][i] = tile_value(zero + 1, tile, first + i, line);
    }
  }
  Floats sum = {0, 0, 0, 0};
#pragma unroll
  for (unsigned step = 0; step < kTensorSteps; ++step) {
    sum = __builtin_amdgcn_mfma_f32_16x16x16f16(a[tile_of_a(step)], b[tile_of_b(step)], sum, 0, 0, 0);
  }
  bool right = true;
  for (unsigned i = 0; i < 4; ++i)
    right &= WHICHRANK_RESULT(sum[i], kTensor) == answers.product[(first + i) * kTile + line];
  return right;
}

#elif defined(__CUDA_ARCH__)

constexpr bool kHasTensor = true;

template <typename Number>
__device__ bool product_is_right(const Answers& answers, unsigned zero) {
  namespace wmma = nvcuda::wmma;
  __shared__ __align__(32) Number tiles[2][kTiles][kTile * kTile];
  for (unsigned i = 0; i < 2 * kTiles; ++i) {
    tiles[i / kTiles][i % kTiles][threadIdx.x] =
        tile_value(zero + i / kTiles, i % kTiles, threadIdx.x / kTile, threadIdx.x % kTile);
  }
  __syncthreads();
  wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, Number, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, Number, wmma::row_major> b;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sum, expected;
  wmma::fill_fragment(sum, 0.0F);
#pragma unroll 4
  for (unsigned step = 0; step < kTensorSteps; ++step) {
    wmma::load_matrix_sync(a, tiles[0][tile_of_a(step)], kTile);
    wmma::load_matrix_sync(b, tiles[1][tile_of_b(step)], kTile);
    wmma::mma_sync(sum, a, b, sum);
  }
  wmma::load_matrix_sync(expected, answers.product, kTile, wmma::mem_row_major);
  bool right = true;
  for (int i = 0; i < sum.num_elements; ++i) right &= WHICHRANK_RESULT(sum.x[i], kTensor) == expected.x[i];
  __syncthreads();
  return right;
}

__device__ inline bool tensor_is_right(const Answers& answers, unsigned zero) {
  bool right = product_is_right<__half>(answers, zero);
#if __CUDA_ARCH__ >= 800
  right &= product_is_right<__nv_bfloat16>(answers, zero);
#endif
  return right;
}

#else

constexpr bool kHasTensor = false;
__device__ inline bool tensor_is_right(const Answers&, unsigned) { return true; }

#endif

// Each block takes one run of cells after another, which keeps the memory's pages open.
extern "C" __global__ void __launch_bounds__(kBlockThreads) fill(SweepArguments arguments) {
  auto* cells = reinterpret_cast<Cell*>(arguments.cells);
  for (Word run = Word{blockIdx.x} * kCellsPerBlock; run < arguments.count; run += Word{gridDim.x} * kCellsPerBlock) {
#pragma unroll
    for (unsigned i = 0; i < kCellsPerThread; ++i) {
      const Word index = run + i * kBlockThreads + threadIdx.x;
      cells[index] = arguments.pattern.at(index);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) verify(SweepArguments arguments) {
  const auto* cells = reinterpret_cast<const Cell*>(arguments.cells);
  for (Word run = Word{blockIdx.x} * kCellsPerBlock; run < arguments.count; run += Word{gridDim.x} * kCellsPerBlock) {
    // All loads first, so that they are in flight together.
    Cell found[kCellsPerThread];
#pragma unroll
    for (unsigned i = 0; i < kCellsPerThread; ++i) found[i] = cells[run + i * kBlockThreads + threadIdx.x];
#pragma unroll
    for (unsigned i = 0; i < kCellsPerThread; ++i) {
      const Word index = run + i * kBlockThreads + threadIdx.x;
      const Cell expected = arguments.pattern.at(index);
      const Word low = found[i].low ^ expected.low;
      const Word high = found[i].high ^ expected.high;
      if ((low | high) != 0) note_mismatch(arguments.mismatches, index, low, high);
    }
  }
}

extern "C" __global__ void __launch_bounds__(kBlockThreads) compute(ComputeArguments arguments) {
  __shared__ std::uint32_t words[kSharedWords];
  const auto& answers = *reinterpret_cast<const Answers*>(arguments.answers);
  const unsigned thread = threadIdx.x;
  unsigned wrong = 0;
  const auto compare = [&](Circuit circuit, std::uint32_t result) {
    if (WHICHRANK_RESULT(result, circuit) != answers.of_thread[circuit][thread]) wrong |= 1U << circuit;
  };
  for (unsigned round = 0; round < arguments.rounds; ++round) {
    const unsigned zero = round * arguments.zero;
    compare(kInteger, integer_chain(thread + zero));
    compare(kFloat32, float32_chain(thread + zero));
    compare(kFloat64, float64_chain(thread + zero));

    // Odd rounds store the inverse, so that each bit is seen to hold both values.
    const std::uint32_t flip = 0U - round % 2;
    for (unsigned i = thread; i < kSharedWords; i += kBlockThreads) words[i] = mix(i) ^ flip;
    __syncthreads();
    compare(kSharedMemory, shared_chain(thread, [&](unsigned i) { return words[i] ^ flip; }));
    __syncthreads();

    if (!tensor_is_right(answers, zero)) wrong |= 1U << kTensor;
  }
  UnitResult& unit = reinterpret_cast<UnitResult*>(arguments.units)[unit_number()];
  if (thread == 0) atomicOr(&unit.tested, (1U << (kHasTensor ? kCircuits : kTensor)) - 1);
  if (wrong != 0) atomicOr(&unit.wrong, wrong);
}

}  // namespace whichrank::kernels
