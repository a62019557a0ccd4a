#pragma once

// Hopper's wgmma. Four warps issue it together; each holds A and its sums as for mma.sync. Included by
// tensor_nvidia.cuh.

namespace whichrank::kernels {

constexpr unsigned kBlockCircuits = kAllTensorCircuits;

// Naming the sums in each instruction keeps the compiler from touching them while wgmma runs.
#define WHICHRANK_SUMS \
  "+r"(sums[0]), "+r"(sums[1]), "+r"(sums[2]), "+r"(sums[3]), "+r"(sums[4]), "+r"(sums[5]), "+r"(sums[6]), "+r"(sums[7])

template <Circuit kFormat>
__device__ void wgmma(Sums& sums, const std::uint32_t* a, Word b) {
  // `options` says: add to the sums, negate neither operand, do not transpose B; as far as the format has the choice.
#define WHICHRANK_WGMMA(kind, options)                                                                               \
  asm volatile("wgmma.mma_async.sync.aligned." kind " {%0,%1,%2,%3,%4,%5,%6,%7}, {%8,%9,%10,%11}, %12, " options ";" \
               : WHICHRANK_SUMS                                                                                      \
               : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(b))
  if constexpr (kFormat == kTensorFp16) WHICHRANK_WGMMA("m64n16k16.f32.f16.f16", "1, 1, 1, 0");
  if constexpr (kFormat == kTensorBf16) WHICHRANK_WGMMA("m64n16k16.f32.bf16.bf16", "1, 1, 1, 0");
  if constexpr (kFormat == kTensorTf32) WHICHRANK_WGMMA("m64n16k8.f32.tf32.tf32", "1, 1, 1");
  if constexpr (kFormat == kTensorInt8) WHICHRANK_WGMMA("m64n16k32.s32.s8.s8", "1");
  if constexpr (kFormat == kTensorFp8) WHICHRANK_WGMMA("m64n16k32.f32.e4m3.e4m3", "1, 1, 1");
}

template <Circuit kFormat>
__device__ bool warp_group_is_right(const Matrices& matrices, const ComputeArguments& arguments,
                                    SharedTiles<kTile>& b) {
  const Fragments a(matrices.a);
  b.load(matrices.b);
  return sums_are_right<kFormat>(matrices, arguments, [&](Sums& sums) {
    asm volatile("wgmma.fence.sync.aligned;" : WHICHRANK_SUMS::"memory");
#pragma unroll
    for (unsigned step = 0; step < kTensorSteps; ++step)
      wgmma<kFormat>(sums, a.of_tile[tile_of_a(step)], b.descriptor(tile_of_b(step)));
    asm volatile("wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;" : WHICHRANK_SUMS::"memory");
  });
}

__device__ inline unsigned wrong_block_circuits(const Answers& answers, const ComputeArguments& arguments) {
  __shared__ SharedTiles<kTile> b;
  return wrong_among<kBlockCircuits>(answers, [&](auto format, const Matrices& matrices) {
    return warp_group_is_right<decltype(format)::kCircuit>(matrices, arguments, b);
  });
}

}  // namespace whichrank::kernels
