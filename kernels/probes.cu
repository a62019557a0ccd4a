// The GPU kernels, for CUDA and HIP alike. Only the unit's number and the matrix instructions differ.

#ifdef __HIPCC__
#include <hip/hip_runtime.h>
#endif

#include "kernels/abi.h"

// The tests compile this file again with a unit that miscalculates.
#ifndef WHICHRANK_RESULT
#define WHICHRANK_RESULT(value, circuit) (value)
#endif

#include "kernels/tensor.cuh"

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

// Each block takes one run of cells after another, which keeps the memory's pages open.
extern "C" __global__ void __launch_bounds__(kBlockThreads) fill(SweepArguments arguments) {
  auto* cells = reinterpret_cast<Cell*>(arguments.cells);
  for (Word run = Word{blockIdx.x} * kCellsPerBlock; run < arguments.count; run += Word{gridDim.x} * kCellsPerBlock) {
#pragma unroll
    for (unsigned i = 0; i < kCellsPerThread; ++i) {
      const Word index = run + i * kBlockThreads + threadIdx.x;
      cells[index] = arguments.pattern.at(arguments.first + index);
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
      const Word index = arguments.first + run + i * kBlockThreads + threadIdx.x;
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
    if (WHICHRANK_RESULT(result, circuit) != answers.of_thread[circuit][thread]) wrong |= bit_of(circuit);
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
  }
  wrong |= wrong_tensor_circuits(answers, arguments);
  UnitResult& unit = reinterpret_cast<UnitResult*>(arguments.units)[unit_number()];
  if (thread == 0) atomicOr(&unit.tested, (bit_of(kFirstTensor) - 1) | kTensorCircuits);
  if (wrong != 0) atomicOr(&unit.wrong, wrong);
}

}  // namespace whichrank::kernels
