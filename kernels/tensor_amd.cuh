#pragma once

// The matrix cores of MI100 and later. Included by tensor.cuh.

namespace whichrank::kernels {

#if defined(__gfx908__) || defined(__gfx90a__) || defined(__gfx942__) || defined(__gfx950__)

constexpr unsigned kTensorCircuits = bit_of(kTensorFp16) | bit_of(kTensorBf16) | bit_of(kTensorInt8)
#if defined(__gfx942__)
                                     | bit_of(kTensorTf32) | bit_of(kTensorFp8)
#elif defined(__gfx950__)
                                     | bit_of(kTensorFp8)
#endif
    ;

template <typename Element, int kCount>
using Vector = Element __attribute__((ext_vector_type(kCount)));

using Operand = Vector<int, 2>;
using Sums = Vector<int, 4>;  // as bits

template <Circuit kFormat>
__device__ Sums mfma(Operand a, Operand b, Sums sums) {
#define WHICHRANK_MFMA(name, Type, a, b)                                                   \
  same_bits<Sums>(__builtin_amdgcn_mfma_f32_##name(same_bits<Type>(a), same_bits<Type>(b), \
                                                   same_bits<Vector<float, 4>>(sums), 0, 0, 0))
  using Halves = Vector<_Float16, 4>;
  if constexpr (kFormat == kTensorFp16) sums = WHICHRANK_MFMA(16x16x16f16, Halves, a, b);
#if defined(__gfx908__)
  using Shorts = Vector<short, 2>;
  for (int i = 0; i < 2 && kFormat == kTensorBf16; ++i) sums = WHICHRANK_MFMA(16x16x8bf16, Shorts, a[i], b[i]);
#else
  using Shorts = Vector<short, 4>;
  if constexpr (kFormat == kTensorBf16) sums = WHICHRANK_MFMA(16x16x16bf16_1k, Shorts, a, b);
#endif
#if defined(__gfx908__) || defined(__gfx90a__)
  for (int i = 0; i < 2 && kFormat == kTensorInt8; ++i)
    sums = __builtin_amdgcn_mfma_i32_16x16x16i8(a[i], b[i], sums, 0, 0, 0);
#else
  if constexpr (kFormat == kTensorInt8)
    sums = __builtin_amdgcn_mfma_i32_16x16x32_i8(same_bits<long>(a), same_bits<long>(b), sums, 0, 0, 0);
  if constexpr (kFormat == kTensorFp8) sums = WHICHRANK_MFMA(16x16x32_fp8_fp8, long, a, b);
#endif
#if defined(__gfx942__)
  using Floats = Vector<float, 2>;
  if constexpr (kFormat == kTensorTf32) sums = WHICHRANK_MFMA(16x16x8_xf32, Floats, a, b);
#endif
  return sums;
}

// MI300's FP8 has an exponent bias of 8 where others have 7, so it reads each operand as half of its value.
template <Circuit kFormat>
__device__ std::uint32_t in_standard_scale(int sum) {
#if defined(__gfx942__)
  if constexpr (kFormat == kTensorFp8) return same_bits<std::uint32_t>(4 * same_bits<float>(sum));
#endif
  return sum;
}

// Lane l holds quarter l / 16 of row l % 16 of A, and of column l % 16 of B and of the product.
template <Circuit kFormat>
__device__ bool mfma_is_right(const Matrices& matrices, const ComputeArguments& arguments) {
  const unsigned line = threadIdx.x % kTile;
  const unsigned quarter = threadIdx.x % 64 / kTile;
  Operand a[kTiles];
  Operand b[kTiles];
  for (unsigned tile = 0; tile < kTiles; ++tile) {
    for (unsigned i = 0; i < 2; ++i) {
      a[tile][i] = matrices.a[tile][line][2 * quarter + i];
      b[tile][i] = matrices.b[tile][line][2 * quarter + i];
    }
  }
  bool right = true;
  for (unsigned repeat = 0; repeat < arguments.rounds * kProductsPerRound; ++repeat) {
    const int zero = repeat * arguments.zero;
    Sums sums = {zero, zero, zero, zero};
#pragma unroll
    for (unsigned step = 0; step < kTensorSteps; ++step)
      sums = mfma<kFormat>(a[tile_of_a(step)], b[tile_of_b(step)], sums);
    for (unsigned i = 0; i < 4; ++i)
      right &= is_product<kFormat>(in_standard_scale<kFormat>(sums[i]), matrices, 4 * quarter + i, line);
  }
  return right;
}

__device__ inline unsigned wrong_tensor_circuits(const Answers& answers, const ComputeArguments& arguments) {
  return wrong_among<kTensorCircuits>(answers, [&](auto format, const Matrices& matrices) {
    return mfma_is_right<decltype(format)::kCircuit>(matrices, arguments);
  });
}

#else

constexpr unsigned kTensorCircuits = 0;
__device__ inline unsigned wrong_tensor_circuits(const Answers&, const ComputeArguments&) { return 0; }

#endif

}  // namespace whichrank::kernels
