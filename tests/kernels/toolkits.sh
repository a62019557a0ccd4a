#!/usr/bin/env bash
# What is built depends on the toolkits that are here now, and not on those that an earlier configure step found.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# toolkit FOLDER VERSION CODES HEADER...: an nvcc that only describes itself.
toolkit() {
  local folder=$1 version=$2 codes=$3 header
  shift 3
  mkdir -p "$folder/bin" "$folder/include"
  cat >"$folder/bin/nvcc" <<END
#!/bin/sh
if [ "\$1" = --version ]; then echo $version; else printf 'sm_%s\n' $codes; fi
END
  chmod +x "$folder/bin/nvcc"
  for header; do touch "$folder/include/$header"; done
}

cat >"$work/CMakeLists.txt" <<END
cmake_minimum_required(VERSION 3.25)
project(toolkits CXX)
set(tools $work/tools)
add_library(whichrank_settings INTERFACE)
add_library(nlohmann_json::nlohmann_json INTERFACE IMPORTED)
if(AS_BEFORE)
  find_program(WHICHRANK_NVCC nvcc)
else()
  add_subdirectory($PWD/kernels kernels)
endif()
END

configure() { PATH=$work/system/bin:$PATH cmake -S "$work" -B "$work/build" -G Ninja -DWHICHRANK_GPU_TOOLKITS=cuda "$@" >/dev/null; }
kernel_command() { ninja -C "$work/build" -t commands kernels/probes.fatbin; }
missing() { cut -d: -f1 "$work/build/missing-modules.txt" | cut -d, -f1 | paste -sd,; }
expect() { [[ $2 == $3* ]] || { echo "FAILED: $1: got '$2'" && exit 1; }; }
expect_nvcc() { expect "$1" "$(kernel_command | grep -o "$work/[a-z/]*/nvcc")" "$work/$2/bin/nvcc"; }

toolkit "$work/system" 13.0 "75 80 90 103" cuda.h
configure -DAS_BEFORE=ON
configure -DAS_BEFORE=OFF
expect_nvcc "the machine's toolkit serves if there is no other" system
expect "what it lacks is listed" "$(missing)" "code for V100 and driver 535,NVML,the HIP module"

configure -DAS_BEFORE=ON
toolkit "$work/tools/cuda" 12.9.0 "70 80 90 103" cuda.h nvml.h
configure -DAS_BEFORE=OFF
expect_nvcc "an installed toolkit replaces one that an older build folder has cached" tools/cuda
expect "then nothing of CUDA is missing" "$(missing)" "the HIP module"

before=$(kernel_command)
toolkit "$work/tools/cuda" 12.9.1 "70 80 90 103" cuda.h nvml.h
configure
[[ $(kernel_command) != "$before" ]] || { echo "FAILED: another version in the same place compiles nothing again" && exit 1; }

configure -DWHICHRANK_NVCC="$work/system/bin/nvcc"
configure
expect_nvcc "a toolkit that the user named stays in use" system
