#pragma once

// The little of HIP's device header that probes.cu uses, in clang's builtins. conda-forge has a compiler for MI300, but
// no HIP headers, and Debian's are too old for that compiler.

#define __host__ __attribute__((host))
#define __device__ __attribute__((device))
#define __global__ __attribute__((global))
#define __shared__ __attribute__((shared))
#define __launch_bounds__(threads) __attribute__((amdgpu_flat_work_group_size(1, threads)))

namespace whichrank::kernels {

struct Index {
  unsigned x;
};

#define threadIdx (Index{__builtin_amdgcn_workitem_id_x()})
#define blockIdx (Index{__builtin_amdgcn_workgroup_id_x()})
#define gridDim (Index{__builtin_amdgcn_grid_size_x() / __builtin_amdgcn_workgroup_size_x()})

__host__ __device__ inline float fmaf(float a, float b, float c) { return __builtin_fmaf(a, b, c); }
__host__ __device__ inline double fma(double a, double b, double c) { return __builtin_fma(a, b, c); }
__device__ inline int __ffsll(long long value) { return __builtin_ffsll(value); }
__device__ inline int __popcll(unsigned long long value) { return __builtin_popcountll(value); }

__device__ inline void __syncthreads() {
  __builtin_amdgcn_fence(__ATOMIC_RELEASE, "workgroup");
  __builtin_amdgcn_s_barrier();
  __builtin_amdgcn_fence(__ATOMIC_ACQUIRE, "workgroup");
}

__device__ inline void atomicAdd(unsigned long long* to, unsigned long long value) {
  __hip_atomic_fetch_add(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
__device__ inline void atomicMin(unsigned long long* to, unsigned long long value) {
  __hip_atomic_fetch_min(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}
__device__ inline void atomicOr(unsigned* to, unsigned value) {
  __hip_atomic_fetch_or(to, value, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT);
}

// The operand of s_getreg.
constexpr int register_field(int number, int first_bit, int bits) { return (bits - 1) << 11 | first_bit << 6 | number; }

// From bit 8 on, the register HW_ID holds the CU, its array and its shader engine. MI300 has several dies of those.
__device__ inline unsigned __smid() {
  constexpr int kHwId = 4;
#if defined(__gfx942__) || defined(__gfx950__)
  constexpr int kXccId = 20;
  return __builtin_amdgcn_s_getreg(register_field(kXccId, 0, 3)) << 7 |
         __builtin_amdgcn_s_getreg(register_field(kHwId, 8, 7));
#else
  return __builtin_amdgcn_s_getreg(register_field(kHwId, 8, 8));
#endif
}

}  // namespace whichrank::kernels
