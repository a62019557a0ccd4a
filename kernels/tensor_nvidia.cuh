#pragma once

// NVIDIA's tensor cores. Included by tensor.cuh.
//
// Every generation has instructions that one warp issues. Hopper adds wgmma, and data-centre Blackwell tcgen05, which
// are what libraries use there. On those two, a warp's FP8 instruction is converted to FP16, and would prove nothing.

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750
#include <mma.h>
#endif

namespace whichrank::kernels {

#if !defined(__CUDA_ARCH__) || __CUDA_ARCH__ < 750
constexpr unsigned kWarpCircuits = bit_of(kTensorFp16);
#elif __CUDA_ARCH__ < 800
constexpr unsigned kWarpCircuits = bit_of(kTensorFp16) | bit_of(kTensorInt8);
#elif __CUDA_ARCH__ == 890 || __CUDA_ARCH__ == 1200
constexpr unsigned kWarpCircuits = kAllTensorCircuits;
#else
constexpr unsigned kWarpCircuits = kAllTensorCircuits & ~bit_of(kTensorFp8);
#endif

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ < 750

// Volta does not say which thread holds which element, so the expected product is loaded in the same way.
template <Circuit kFormat>
__device__ bool warp_is_right(const Matrices& matrices, const ComputeArguments& arguments) {
  namespace wmma = nvcuda::wmma;
  wmma::fragment<wmma::matrix_a, kTile, kTile, kTile, __half, wmma::row_major> a;
  wmma::fragment<wmma::matrix_b, kTile, kTile, kTile, __half, wmma::col_major> b;
  wmma::fragment<wmma::accumulator, kTile, kTile, kTile, float> sums, expected;
  wmma::load_matrix_sync(expected, reinterpret_cast<const float*>(matrices.product), kTile, wmma::mem_row_major);
  bool right = true;
  for (unsigned repeat = 0; repeat < arguments.rounds * kProductsPerRound; ++repeat) {
    wmma::fill_fragment(sums, same_bits<float>(repeat * arguments.zero));
    for (unsigned step = 0; step < kTensorSteps; ++step) {
      wmma::load_matrix_sync(a, reinterpret_cast<const __half*>(matrices.a[tile_of_a(step)]), kTile);
      wmma::load_matrix_sync(b, reinterpret_cast<const __half*>(matrices.b[tile_of_b(step)]), kTile);
      wmma::mma_sync(sums, a, b, sums);
    }
    for (int i = 0; i < sums.num_elements; ++i) right &= WHICHRANK_RESULT(sums.x[i], kFormat) == expected.x[i];
  }
  return right;
}

#else

// A thread's share of a tile: words q and q + 4 of lines g and g + 8, where its lane is 4 * g + q. In words, that is
// the same for every format.
struct Fragments {
  __device__ explicit Fragments(const Tiles& tiles) {
    const unsigned lane = threadIdx.x % 32;
    for (unsigned tile = 0; tile < kTiles; ++tile) {
      for (unsigned i = 0; i < 4; ++i) of_tile[tile][i] = tiles[tile][lane / 4 + i % 2 * 8][lane % 4 + i / 2 * 4];
    }
  }

  std::uint32_t of_tile[kTiles][4];
};

// A thread's share of the product: four sums from its left eight columns, then four from the right.
using Sums = std::uint32_t[8];

// Works out the product again and again, with add_all_steps(Sums).
template <Circuit kFormat, typename Multiply>
__device__ bool sums_are_right(const Matrices& matrices, const ComputeArguments& arguments, Multiply add_all_steps) {
  const unsigned lane = threadIdx.x % 32;
  bool right = true;
#pragma unroll 1
  for (unsigned repeat = 0; repeat < arguments.rounds * kProductsPerRound; ++repeat) {
    Sums sums;
    for (std::uint32_t& sum : sums) sum = repeat * arguments.zero;
    add_all_steps(sums);
    for (unsigned i = 0; i < 8; ++i)
      right &= is_product<kFormat>(sums[i], matrices, lane / 4 + i / 2 % 2 * 8, i / 4 * 8 + lane % 4 * 2 + i % 2);
  }
  return right;
}

// Adds a tile of A times eight columns of B to four sums.
template <Circuit kFormat>
__device__ void mma(std::uint32_t* sums, const std::uint32_t* a, std::uint32_t b_first, std::uint32_t b_second) {
#if __CUDA_ARCH__ < 800
  // Turing's instructions take half of a row, and for INT8 half of the rows.
  for (unsigned half = 0; half < 2; ++half) {
    const std::uint32_t b = half == 0 ? b_first : b_second;
    if constexpr (kFormat == kTensorFp16) {
      asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%6}, {%0,%1,%2,%3};"
                   : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])
                   : "r"(a[2 * half]), "r"(a[2 * half + 1]), "r"(b));
    } else {
      for (unsigned rows = 0; rows < 2; ++rows) {
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1}, {%2}, {%3}, {%0,%1};"
                     : "+r"(sums[2 * rows]), "+r"(sums[2 * rows + 1])
                     : "r"(a[2 * half + rows]), "r"(b));
      }
    }
  }
#else
#define WHICHRANK_MMA(kind)                                                                      \
  asm volatile("mma.sync.aligned." kind " {%0,%1,%2,%3}, {%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};" \
               : "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3])                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b_first), "r"(b_second))
  if constexpr (kFormat == kTensorFp16) WHICHRANK_MMA("m16n8k16.row.col.f32.f16.f16.f32");
  if constexpr (kFormat == kTensorBf16) WHICHRANK_MMA("m16n8k16.row.col.f32.bf16.bf16.f32");
  if constexpr (kFormat == kTensorTf32) WHICHRANK_MMA("m16n8k8.row.col.f32.tf32.tf32.f32");
  if constexpr (kFormat == kTensorInt8) WHICHRANK_MMA("m16n8k32.row.col.s32.s8.s8.s32");
  if constexpr (kFormat == kTensorFp8) WHICHRANK_MMA("m16n8k32.row.col.f32.e4m3.e4m3.f32");
#endif
}

template <Circuit kFormat>
__device__ bool warp_is_right(const Matrices& matrices, const ComputeArguments& arguments) {
  const Fragments a(matrices.a);
  const Fragments b(matrices.b);
  return sums_are_right<kFormat>(matrices, arguments, [&](Sums& sums) {
#pragma unroll
    for (unsigned step = 0; step < kTensorSteps; ++step) {
      const std::uint32_t* columns = b.of_tile[tile_of_b(step)];
      mma<kFormat>(sums, a.of_tile[tile_of_a(step)], columns[0], columns[2]);
      mma<kFormat>(sums + 4, a.of_tile[tile_of_a(step)], columns[1], columns[3]);
    }
  });
}

#endif

// Tiles in shared memory, as wgmma and tcgen05 read them: in blocks of 8 lines by 16 bytes. Lines beyond a tile's
// own repeat it.
template <unsigned kLines>
struct alignas(128) SharedTiles {
  // By the whole block, which must be done with what was here.
  __device__ void load(const Tiles& tiles) {
    __syncthreads();
    for (unsigned i = threadIdx.x; i < kTiles * kLines * kRowWords; i += kBlockThreads) {
      const unsigned tile = i / (kLines * kRowWords);
      const unsigned line = i / kRowWords % kLines;
      const unsigned word = i % kRowWords;
      words[tile][line / 8][word / 4][line % 8][word % 4] = tiles[tile][line % kTile][word];
    }
    asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    __syncthreads();
  }

  // PTX's "matrix descriptor", with no swizzling: the address, the step along a line and the step to the next 8
  // lines, each in units of 16 bytes.
  __device__ Word descriptor(unsigned tile) const {
    const Word address = __cvta_generic_to_shared(words[tile]) & 0x3FFFFU;
    return address / 16 | Word{sizeof words[0][0][0] / 16} << 16U | Word{sizeof words[0][0] / 16} << 32U;
  }

  std::uint32_t words[kTiles][kLines / 8][2][8][4];
};

}  // namespace whichrank::kernels

#if defined(__CUDA_ARCH_FEAT_SM90_ALL)
#include "kernels/tensor_hopper.cuh"
#elif defined(__CUDA_ARCH_FEAT_SM100_ALL) || defined(__CUDA_ARCH_FEAT_SM103_ALL)
#include "kernels/tensor_blackwell.cuh"
#else
namespace whichrank::kernels {
constexpr unsigned kBlockCircuits = 0;
__device__ inline unsigned wrong_block_circuits(const Answers&, const ComputeArguments&) { return 0; }
}  // namespace whichrank::kernels
#endif

namespace whichrank::kernels {

constexpr unsigned kTensorCircuits = kWarpCircuits | kBlockCircuits;

__device__ inline unsigned wrong_tensor_circuits(const Answers& answers, const ComputeArguments& arguments) {
  const unsigned wrong = wrong_among<kWarpCircuits>(answers, [&](auto format, const Matrices& matrices) {
    return warp_is_right<decltype(format)::kCircuit>(matrices, arguments);
  });
  return wrong | wrong_block_circuits(answers, arguments);
}

}  // namespace whichrank::kernels
