# Finds nvcc and hipcc. They only compile kernels, so neither needs to be a language of the project.

set(WHICHRANK_GPU_TOOLKITS "cuda;hip" CACHE STRING "The toolkits to look for")

if(cuda IN_LIST WHICHRANK_GPU_TOOLKITS)
  find_program(WHICHRANK_NVCC nvcc HINTS ${tools}/cuda/bin PATHS /usr/local/cuda/bin)
endif()
if(WHICHRANK_NVCC)
  file(REAL_PATH ${WHICHRANK_NVCC} nvcc)
  cmake_path(GET nvcc PARENT_PATH nvcc_folder)
  file(GLOB cuda_headers ${nvcc_folder}/../targets/*/include)
  find_path(WHICHRANK_CUDA_INCLUDE cuda.h HINTS ${cuda_headers} ${nvcc_folder}/../include)
  find_file(WHICHRANK_NVML_HEADER nvml.h PATHS ${WHICHRANK_CUDA_INCLUDE} NO_DEFAULT_PATH)
endif()

if(hip IN_LIST WHICHRANK_GPU_TOOLKITS)
  find_program(WHICHRANK_HIPCC hipcc HINTS /opt/rocm/bin)
  find_library(WHICHRANK_HIP_LIBRARY amdhip64 HINTS /opt/rocm/lib)
  find_path(WHICHRANK_HIP_INCLUDE hip/hip_runtime_api.h HINTS /opt/rocm/include)
  # conda-forge's ROCm 6, for the image. Debian 12's can neither compile for MI300 nor drive it.
  if(NOT CMAKE_CROSSCOMPILING AND EXISTS ${tools}/rocm/installed)
    set(WHICHRANK_ROCM6 ${tools}/rocm)
  endif()
endif()

# whichrank_nvcc(OUTPUT SOURCE FLAG...): machine code for V100 to Blackwell, as far as this nvcc knows them, and PTX for
# what comes later. The code for sm_80 also runs on 86 and 89.
function(whichrank_nvcc output source)
  execute_process(COMMAND ${WHICHRANK_NVCC} --list-gpu-code OUTPUT_VARIABLE known)
  set(targets -gencode=arch=compute_80,code=compute_80)
  foreach(sm 70 75 80 90 100 120)
    if(NOT known MATCHES "sm_${sm}\n")
      continue()
    elseif(sm LESS 80 AND known MATCHES "sm_70\n")
      list(APPEND targets -gencode=arch=compute_70,code=sm_${sm})
    elseif(sm LESS 80)
      list(APPEND targets -gencode=arch=compute_75,code=sm_75)
    else()
      list(APPEND targets -gencode=arch=compute_80,code=sm_${sm})
    endif()
  endforeach()
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for CUDA"
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/kernels/probes.cu ${PROJECT_SOURCE_DIR}/kernels/abi.h
    COMMAND ${WHICHRANK_NVCC} ${ARGN} --no-compress -std=c++17 -O3 -Wno-deprecated-gpu-targets ${targets}
      -I${PROJECT_SOURCE_DIR} ${source} -o ${output})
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
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for HIP"
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/kernels/abi.h
    COMMAND ${WHICHRANK_HIPCC} --genco -std=c++17 -O3 ${targets} -I${PROJECT_SOURCE_DIR} ${source} -o ${output})
endfunction()

# whichrank_rocm6_image(OUTPUT SOURCE): for MI50 to MI350, by conda-forge's clang.
function(whichrank_rocm6_image output source)
  set(targets gfx906 gfx908 gfx90a gfx942 gfx950)
  list(TRANSFORM targets PREPEND --offload-arch=)
  set(builtins ${PROJECT_SOURCE_DIR}/kernels/builtins)
  execute_process(COMMAND g++ -dumpmachine OUTPUT_VARIABLE machine OUTPUT_STRIP_TRAILING_WHITESPACE)
  execute_process(COMMAND g++ -print-file-name= OUTPUT_VARIABLE gcc_folder OUTPUT_STRIP_TRAILING_WHITESPACE)
  add_custom_command(OUTPUT ${output} VERBATIM COMMENT "Compiling ${source} for ROCm 6"
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/kernels/abi.h ${builtins}/hip/hip_runtime.h
    COMMAND ${WHICHRANK_ROCM6}/bin/clang++-22 --no-default-config --target=${machine} --sysroot=/
      --gcc-install-dir=${gcc_folder} -x hip --cuda-device-only -nogpuinc -nogpulib ${targets} -mcode-object-version=5
      -std=c++17 -O3 -I${builtins} -I${PROJECT_SOURCE_DIR} -c ${source} -o ${output})
endfunction()
