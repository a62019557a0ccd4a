#pragma once

// The test of the tensor cores. Each vendor's file defines:
//   kTensorCircuits        a bit for each number format that this GPU multiplies in hardware
//   wrong_tensor_circuits  those of them in which this thread saw a wrong product

#include "kernels/abi.h"

namespace whichrank::kernels {

constexpr unsigned kProductsPerRound = 8;

template <Circuit kFormat>
struct Format {
  static constexpr Circuit kCircuit = kFormat;
};

template <Circuit kFormat>
__device__ bool is_product(std::uint32_t sum, const Matrices& matrices, unsigned row, unsigned column) {
  return WHICHRANK_RESULT(sum, kFormat) == matrices.product[row][column];
}

// Calls is_right(Format, Matrices) for each of kCircuitBits, and returns the bits of those that were not right.
template <unsigned kCircuitBits, Circuit kFormat = kFirstTensor, typename Test>
__device__ unsigned wrong_among(const Answers& answers, Test is_right) {
  unsigned wrong = 0;
  if constexpr ((kCircuitBits & bit_of(kFormat)) != 0) {
    if (!is_right(Format<kFormat>(), answers.matrices[kFormat - kFirstTensor])) wrong = bit_of(kFormat);
  }
  if constexpr (kFormat + 1 < kCircuits) {
    wrong |= wrong_among<kCircuitBits, static_cast<Circuit>(kFormat + 1)>(answers, is_right);
  }
  return wrong;
}

}  // namespace whichrank::kernels

#ifdef __HIPCC__
#include "kernels/tensor_amd.cuh"
#else
#include "kernels/tensor_nvidia.cuh"
#endif
