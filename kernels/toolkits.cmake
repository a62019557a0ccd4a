# Finds nvcc and hipcc. They only compile kernels, so neither needs to be a language of the project.
#
# Nothing found is cached, so that a toolkit installed after the first build is used by the next. To choose one, set
# its variable, as in -DWHICHRANK_NVCC=/usr/local/cuda-12.8/bin/nvcc.

set(WHICHRANK_GPU_TOOLKITS "cuda;hip" CACHE STRING "The toolkits to look for")

# An older build folder holds the results of an earlier search. Their help text tells them from a user's choice.
foreach(name NVCC CUDA_INCLUDE NVML_HEADER HIPCC HIP_LIBRARY HIP_INCLUDE)
  get_property(help CACHE WHICHRANK_${name} PROPERTY HELPSTRING)
  if(help MATCHES "^Path to a ")
    unset(WHICHRANK_${name} CACHE)
  endif()
endforeach()

# version_flag(VARIABLE COMPILER): a definition that differs with the compiler's version. It is on every command line
# that uses the toolkit, so that all is compiled again when another version takes its place.
function(version_flag variable compiler)
  execute_process(COMMAND ${compiler} --version OUTPUT_VARIABLE version ERROR_QUIET)
  string(MD5 hash "${version}")
  set(${variable} -DWHICHRANK_TOOLKIT=${hash} PARENT_SCOPE)
endfunction()

if(cuda IN_LIST WHICHRANK_GPU_TOOLKITS)
  find_program(WHICHRANK_NVCC nvcc HINTS ${tools}/cuda/bin PATHS /usr/local/cuda/bin NO_CACHE)
endif()
if(WHICHRANK_NVCC)
  file(REAL_PATH ${WHICHRANK_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  file(GLOB cuda_headers ${nvcc_folder}/../targets/*/include)
  find_path(WHICHRANK_CUDA_INCLUDE cuda.h HINTS ${cuda_headers} ${nvcc_folder}/../include NO_CACHE)
  find_file(WHICHRANK_NVML_HEADER nvml.h PATHS ${WHICHRANK_CUDA_INCLUDE} NO_DEFAULT_PATH NO_CACHE)
  execute_process(COMMAND ${WHICHRANK_NVCC} --list-gpu-code OUTPUT_VARIABLE WHICHRANK_NVCC_CODES)
  string(REPLACE "\n" ";" WHICHRANK_NVCC_CODES "${WHICHRANK_NVCC_CODES}")
  version_flag(WHICHRANK_NVCC_FLAG ${WHICHRANK_NVCC})
endif()

if(hip IN_LIST WHICHRANK_GPU_TOOLKITS)
  find_program(WHICHRANK_HIPCC hipcc HINTS /opt/rocm/bin NO_CACHE)
  find_library(WHICHRANK_HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib NO_CACHE)
  find_path(WHICHRANK_HIP_INCLUDE hip/hip_runtime_api.h HINTS /opt/rocm/include NO_CACHE)
  # conda-forge's ROCm 6, for the image. Debian 12's can neither compile for MI300 nor drive it.
  if(NOT CMAKE_CROSSCOMPILING AND EXISTS ${tools}/rocm/installed)
    set(WHICHRANK_ROCM6 ${tools}/rocm)
  endif()
endif()

# whichrank_nvcc(OUTPUT SOURCE FLAG...): machine code for V100 to Blackwell, as far as this nvcc knows them, and PTX for
# what comes later. The code for sm_80 also runs on 86, and that for sm_120 on 121. The suffix "a" allows the matrix
# instructions that only one generation has.
function(whichrank_nvcc output source)
  set(targets -gencode=arch=compute_80,code=compute_80)
  foreach(code 70 75 80 89 90a 100a 103a 120)
    string(REPLACE a "" sm sm_${code})
    if(sm IN_LIST WHICHRANK_NVCC_CODES)
      list(APPEND targets -gencode=arch=compute_${code},code=sm_${code})
    endif()
  endforeach()
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for CUDA"
    DEPENDS ${source} ${WHICHRANK_KERNEL_SOURCES}
    COMMAND ${WHICHRANK_NVCC} ${ARGN} --no-compress -std=c++17 -O3 -Wno-deprecated-gpu-targets ${targets}
      ${WHICHRANK_NVCC_FLAG} -I${PROJECT_SOURCE_DIR} ${source} -o ${output})
endfunction()

# whichrank_hip_image(OUTPUT SOURCE): for MI50 to MI350, as far as this hipcc knows them.
function(whichrank_hip_image output source)
  set(targets --offload-arch=gfx906 --offload-arch=gfx908 --offload-arch=gfx90a)
  execute_process(COMMAND ${WHICHRANK_HIPCC} --version OUTPUT_VARIABLE version ERROR_QUIET)
  string(REGEX MATCH "HIP version: ([0-9]+\\.[0-9]+)" ignored "${version}")
  set(version ${CMAKE_MATCH_1})
  if(version VERSION_GREATER_EQUAL 6.0)
    list(APPEND targets --offload-arch=gfx942)
  endif()
  if(version VERSION_GREATER_EQUAL 7.0)
    list(APPEND targets --offload-arch=gfx950)
  endif()
  version_flag(flag ${WHICHRANK_HIPCC})
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for HIP"
    DEPENDS ${WHICHRANK_KERNEL_SOURCES}
    COMMAND ${WHICHRANK_HIPCC} --genco -std=c++17 -O3 ${targets} ${flag} -I${PROJECT_SOURCE_DIR} ${source} -o ${output})
endfunction()

# whichrank_rocm6_image(OUTPUT SOURCE): for MI50 to MI350, by conda-forge's clang.
function(whichrank_rocm6_image output source)
  set(targets gfx906 gfx908 gfx90a gfx942 gfx950)
  list(TRANSFORM targets PREPEND --offload-arch=)
  set(builtins ${PROJECT_SOURCE_DIR}/kernels/builtins)
  execute_process(COMMAND g++ -dumpmachine OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND g++ -print-file-name= OUTPUT_VARIABLE gcc_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  version_flag(flag ${WHICHRANK_ROCM6}/bin/clang++-22)
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for ROCm 6"
    DEPENDS ${WHICHRANK_KERNEL_SOURCES} ${builtins}/hip/hip_runtime.h
    COMMAND ${WHICHRANK_ROCM6}/bin/clang++-22 --no-default-config --target=${machine} --sysroot=/
      --gcc-install-dir=${gcc_folder} -x hip --cuda-device-only -nogpuinc -nogpulib ${targets} -mcode-object-version=5
      -std=c++17 -O3 ${flag} -I${builtins} -I${PROJECT_SOURCE_DIR} -c ${source} -o ${output})
endfunction()
