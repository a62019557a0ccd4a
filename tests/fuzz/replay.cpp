// Runs a fuzz target once on each file named, without libFuzzer.

#include <cstdint>
#include <cstdio>

#include "lib/base/file.h"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size);

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) {
    const auto bytes = whichrank::read_file(argv[i]);
    if (!bytes) return std::puts(bytes.error().message.c_str()), 1;
    LLVMFuzzerTestOneInput(reinterpret_cast<const std::uint8_t*>(bytes->data()), bytes->size());
  }
  return argc > 1 ? 0 : 1;
}
