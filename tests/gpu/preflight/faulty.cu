// The product's kernels, with one SM that gets one bit wrong in one thread; and a kernel that does not end.

__device__ int faulty_circuit = -1;
__device__ unsigned faulty_unit = 0;

template <typename T>
__device__ T miscalculate(T value, int circuit);

#define WHICHRANK_RESULT(value, circuit) miscalculate(value, circuit)
#include "kernels/probes.cu"

template <typename T>
__device__ T miscalculate(T value, int circuit) {
  using namespace whichrank::kernels;
  const bool here = circuit == faulty_circuit && unit_number() == faulty_unit && threadIdx.x == 77;
  return same_bits<T>(same_bits<unsigned>(value) ^ (here ? 1U : 0U));
}

// It does end after a minute, in case its process is not killed.
extern "C" __global__ void spin() {
  for (const long long start = clock64(); clock64() - start < 120'000'000'000;) {
  }
}
