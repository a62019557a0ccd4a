// A process that starts to use an idle GPU, and at once asks for nine tenths of its memory. It exits 1 if refused.
// usage: newcomer SECONDS    how long to wait, once its standard input has closed

#include <cuda_runtime.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>

int main(int argc, char** argv) {
  // This starts the driver but makes no context, so that as little time as possible passes before the request.
  cudaDeviceProp gpu{};
  if (argc != 2 || cudaGetDeviceProperties(&gpu, 0) != cudaSuccess) return 2;
  std::puts("ready");
  std::fflush(stdout);
  while (std::getchar() != EOF) {
  }
  usleep(static_cast<useconds_t>(std::atof(argv[1]) * 1e6));
  void* memory = nullptr;
  return cudaMalloc(&memory, gpu.totalGlobalMem / 10 * 9) == cudaSuccess ? 0 : 1;
}
