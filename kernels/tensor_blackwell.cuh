#pragma once

// Blackwell's tcgen05. One thread issues it for the block, and the sums go to tensor memory. Included by
// tensor_nvidia.cuh.

namespace whichrank::kernels {

#if defined(__CUDA_ARCH_FEAT_SM103_ALL)
constexpr unsigned kBlockCircuits = kAllTensorCircuits & ~bit_of(kTensorInt8);  // B300 has INT8 in mma.sync alone
#else
constexpr unsigned kBlockCircuits = kAllTensorCircuits;
#endif

constexpr unsigned kProductRows = 128;  // one for each lane of tensor memory
constexpr unsigned kSumColumns = 32;    // the least that can be allocated

struct BlockProduct {
  SharedTiles<kProductRows> a;
  SharedTiles<kTile> b;
  Word done;           // an mbarrier
  std::uint32_t sums;  // their address in tensor memory
};

__device__ inline std::uint32_t shared_address(const void* pointer) {
  return static_cast<std::uint32_t>(__cvta_generic_to_shared(pointer));
}

// __syncthreads(), which by itself does not order tcgen05's instructions.
__device__ inline void sync_tensor_memory() {
  asm volatile("tcgen05.fence::before_thread_sync;" ::: "memory");
  __syncthreads();
  asm volatile("tcgen05.fence::after_thread_sync;" ::: "memory");
}

template <Circuit kFormat>
__device__ void tcgen05_mma(const BlockProduct& product, unsigned step) {
  // PTX's "instruction descriptor": the formats of the sums, of A and of B, and the product's size.
  constexpr unsigned kSumFormat = kFormat == kTensorInt8 ? 2 : 1;
  constexpr unsigned kOperandFormat = kFormat == kTensorTf32 ? 2 : kFormat == kTensorBf16 || kFormat == kTensorInt8;
  constexpr unsigned kInstruction =
      kSumFormat << 4U | kOperandFormat << 7U | kOperandFormat << 10U | kTile / 8 << 17U | kProductRows / 16 << 24U;
  constexpr Word kDescriptorVersion = Word{1} << 46U;
  const Word a = product.a.descriptor(tile_of_a(step)) | kDescriptorVersion;
  const Word b = product.b.descriptor(tile_of_b(step)) | kDescriptorVersion;
  // Step 0 overwrites the sums, and the others add to them.
#define WHICHRANK_TCGEN05(kind)                                                                 \
  asm volatile("{ .reg .pred add; setp.ne.b32 add, %4, 0; tcgen05.mma.cta_group::1.kind::" kind \
               " [%0], %1, %2, %3, add; }"                                                      \
               :                                                                                \
               : "r"(product.sums), "l"(a), "l"(b), "r"(kInstruction), "r"(step)                \
               : "memory")
  if constexpr (kFormat == kTensorFp16 || kFormat == kTensorBf16) WHICHRANK_TCGEN05("f16");
  if constexpr (kFormat == kTensorTf32) WHICHRANK_TCGEN05("tf32");
  if constexpr (kFormat == kTensorInt8) WHICHRANK_TCGEN05("i8");
  if constexpr (kFormat == kTensorFp8) WHICHRANK_TCGEN05("f8f6f4");
}

// A product takes microseconds, and this waits for milliseconds. One that never ends then counts as wrong, so that
// a mistake of ours shows on every SM and is not taken for a hung GPU.
__device__ inline bool wait_for(const Word& barrier, unsigned parity) {
  constexpr unsigned kMostPolls = 1U << 18U;
  unsigned ended = 0;
  for (unsigned poll = 0; poll < kMostPolls && ended == 0; ++poll) {
    asm volatile("{ .reg .pred p; mbarrier.test_wait.parity.shared::cta.b64 p, [%1], %2; selp.b32 %0, 1, 0, p; }"
                 : "=r"(ended)
                 : "r"(shared_address(&barrier)), "r"(parity)
                 : "memory");
  }
  return __syncthreads_and(ended) != 0;
}

// A warp can read only its own quarter of the rows, one for each thread.
template <Circuit kFormat>
__device__ bool row_is_right(const BlockProduct& product, const Matrices& matrices) {
  const std::uint32_t rows = product.sums + (threadIdx.x / 32 % 4 * 32 << 16U);
  bool right = true;
  for (unsigned column = 0; column < kTile; column += 4) {
    std::uint32_t sums[4];
    asm volatile("tcgen05.ld.sync.aligned.32x32b.x4.b32 {%0,%1,%2,%3}, [%4]; tcgen05.wait::ld.sync.aligned;"
                 : "=r"(sums[0]), "=r"(sums[1]), "=r"(sums[2]), "=r"(sums[3])
                 : "r"(rows + column)
                 : "memory");
    for (unsigned i = 0; i < 4; ++i) right &= is_product<kFormat>(sums[i], matrices, threadIdx.x % kTile, column + i);
  }
  return right;
}

template <Circuit kFormat>
__device__ bool block_is_right(const Matrices& matrices, const ComputeArguments& arguments, BlockProduct& product,
                               unsigned& parity) {
  product.a.load(matrices.a);
  product.b.load(matrices.b);
  bool right = true;
  for (unsigned repeat = 0; repeat < arguments.rounds * kProductsPerRound; ++repeat) {
    sync_tensor_memory();
    if (threadIdx.x == 0) {
      for (unsigned step = 0; step < kTensorSteps; ++step) tcgen05_mma<kFormat>(product, step);
      asm volatile("tcgen05.commit.cta_group::1.mbarrier::arrive::one.shared::cluster.b64 [%0];"
                   :
                   : "r"(shared_address(&product.done))
                   : "memory");
    }
    __syncthreads();
    if (!wait_for(product.done, parity)) return false;
    parity ^= 1U;
    sync_tensor_memory();
    right &= row_is_right<kFormat>(product, matrices);
  }
  return right;
}

__device__ inline unsigned wrong_block_circuits(const Answers& answers, const ComputeArguments& arguments) {
  __shared__ BlockProduct product;
  const bool is_first_warp = threadIdx.x < 32;
  if (threadIdx.x == 0)
    asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(&product.done)) : "memory");
  __syncthreads();
  if (is_first_warp) {
    asm volatile(
        "tcgen05.alloc.cta_group::1.sync.aligned.shared::cta.b32 [%0], %1;"
        "tcgen05.relinquish_alloc_permit.cta_group::1.sync.aligned;"
        :
        : "r"(shared_address(&product.sums)), "n"(kSumColumns)
        : "memory");
  }
  unsigned parity = 0;
  const unsigned wrong = wrong_among<kBlockCircuits>(answers, [&](auto format, const Matrices& matrices) {
    return block_is_right<decltype(format)::kCircuit>(matrices, arguments, product, parity);
  });
  sync_tensor_memory();
  if (is_first_warp)
    asm volatile("tcgen05.dealloc.cta_group::1.sync.aligned.b32 %0, %1;" ::"r"(product.sums), "n"(kSumColumns)
                 : "memory");
  return wrong;
}

}  // namespace whichrank::kernels
