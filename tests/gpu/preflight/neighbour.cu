// Another tenant of the GPU. It keeps the card busy and asks for memory all the time, and exits 1 if any is refused.
// usage: neighbour MIB    holds that much, and runs until its standard input closes

#include <cuda_runtime.h>
#include <poll.h>

#include <cstdio>
#include <cstdlib>

__global__ void churn(float* values) {
  float value = values[threadIdx.x];
  for (int i = 0; i < 1 << 18; ++i) value = value * 0.999F + 1;
  values[threadIdx.x] = value;
}

int main(int argc, char** argv) {
  float* held = nullptr;
  if (argc != 2 || cudaMalloc(&held, std::strtoull(argv[1], nullptr, 10) << 20U) != cudaSuccess) return 2;
  std::puts("ready");
  std::fflush(stdout);
  for (pollfd input{0, POLLIN, 0}; poll(&input, 1, 0) == 0;) {
    void* more = nullptr;
    churn<<<8192, 256>>>(held);
    if (cudaMalloc(&more, 512 << 20) != cudaSuccess || cudaDeviceSynchronize() != cudaSuccess) return 1;
    cudaFree(more);
  }
}
