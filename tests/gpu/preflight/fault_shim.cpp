// Stands between the preflight and the real driver (SHIM_DRIVER), and causes the fault SHIM_FAULT on the real GPU:
//   flip PLACE N FRACTION   flips one bit before the Nth verify of an `ipc` buffer or a piece of `memory`, that far in
//   hang PLACE              puts a kernel that does not end before the first `ipc`, `memory` or `compute` kernel
//   miscalculate CIRCUIT SM
//   none                    nothing but the change of kernels
//   stall                   the export of a handle never returns
// It loads the kernels from SHIM_KERNELS.

#include <cuda.h>
#include <dlfcn.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>

#include "kernels/abi.h"

namespace {

using whichrank::kernels::Cell;
using whichrank::kernels::SweepArguments;

struct Fault {
  Fault() { std::istringstream(std::getenv("SHIM_FAULT")) >> kind >> place >> number >> fraction; }
  std::string kind;
  std::string place;
  int number = 0;
  double fraction = 0;
} fault;

CUmodule kernels = nullptr;

void* look_up(const char* name) {
  using Lookup = CUresult (*)(const char*, void**, int, cuuint64_t);
  static const auto lookup =
      reinterpret_cast<Lookup>(::dlsym(::dlopen(std::getenv("SHIM_DRIVER"), RTLD_NOW), "cuGetProcAddress"));
  void* address = nullptr;
  lookup(name, &address, 12000, 0);
  return address;
}

#define REAL(name) reinterpret_cast<decltype(&name)>(look_up(#name))  // NOLINT(bugprone-macro-parentheses)

CUfunction kernel_named(const char* name) {
  CUfunction kernel = nullptr;
  REAL(cuModuleGetFunction)(&kernel, kernels, name);
  return kernel;
}

void set_global(const char* name, int value) {
  CUdeviceptr address = 0;
  REAL(cuModuleGetGlobal)(&address, nullptr, kernels, name);
  REAL(cuMemcpyHtoD)(address, &value, sizeof value);
}

CUresult load_module(CUmodule* module, const void* image) {
  // A flipped bit is for the product's own kernels to find.
  const bool own = fault.kind == "flip" || fault.kind == "stall";
  const CUresult result =
      own ? REAL(cuModuleLoadData)(module, image) : REAL(cuModuleLoad)(module, std::getenv("SHIM_KERNELS"));
  kernels = *module;
  if (fault.kind == "miscalculate") {
    set_global("faulty_circuit", std::stoi(fault.place));
    set_global("faulty_unit", fault.number);
  }
  return result;
}

void flip_bit(const SweepArguments& sweep) {
  const auto bit =
      static_cast<unsigned long long>(fault.fraction * static_cast<double>(sweep.count * sizeof(Cell) * 8 - 1));
  unsigned char byte = 0;
  REAL(cuMemcpyDtoH)(&byte, sweep.cells + bit / 8, 1);
  byte ^= 1U << bit % 8;
  REAL(cuMemcpyHtoD)(sweep.cells + bit / 8, &byte, 1);
  std::fprintf(stderr, "flipped bit %llu of byte 0x%llx\n", bit % 8, sweep.first * sizeof(Cell) + bit / 8);
}

CUresult launch(CUfunction kernel, unsigned blocks, unsigned /*y*/, unsigned /*z*/, unsigned threads, unsigned /*y*/,
                unsigned /*z*/, unsigned shared, CUstream stream, void** arguments, void** extra) {
  const auto& sweep = *static_cast<SweepArguments*>(arguments[0]);
  const std::string place = kernel == kernel_named("compute")      ? "compute"
                            : sweep.count * sizeof(Cell) > 2 << 20 ? "memory"
                                                                   : "ipc";
  if (place == fault.place && fault.kind == "flip" && kernel == kernel_named("verify") && --fault.number == 0)
    flip_bit(sweep);
  if (place == fault.place && fault.kind == "hang" && fault.number++ == 0) {
    REAL(cuLaunchKernel)(kernel_named("spin"), 1, 1, 1, 1, 1, 1, 0, stream, nullptr, nullptr);
  }
  return REAL(cuLaunchKernel)(kernel, blocks, 1, 1, threads, 1, 1, shared, stream, arguments, extra);
}

}  // namespace

#undef cuGetProcAddress
extern "C" CUresult cuGetProcAddress(const char* name, void** address, int /*version*/, cuuint64_t /*flags*/) {
  const std::string call = name;
  *address = call == "cuModuleLoadData" ? reinterpret_cast<void*>(load_module)
             : call == "cuLaunchKernel" ? reinterpret_cast<void*>(launch)
                                        : look_up(name);
  if (call == "cuIpcGetMemHandle" && fault.kind == "stall") *address = reinterpret_cast<void*>(::pause);
  return *address != nullptr ? CUDA_SUCCESS : CUDA_ERROR_NOT_FOUND;
}
