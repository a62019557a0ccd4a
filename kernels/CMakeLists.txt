# One kernel source, built into a CUDA and a HIP module that the preflight loads from ../lib/whichrank.

include(toolkits.cmake)
add_custom_target(gpu_modules)
file(GLOB WHICHRANK_KERNEL_SOURCES CONFIGURE_DEPENDS *.cu *.cuh abi.h)

# gpu_module(NAME COMPONENT IMAGE SOURCE...): with an empty COMPONENT it is not installed.
function(gpu_module name component image)
  configure_file(image.cpp ${name}_image.cpp COPYONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp PROPERTIES
    OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS WHICHRANK_IMAGE="${image}")
  add_library(${name}_module MODULE ${ARGN} ${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp)
  target_link_libraries(${name}_module PRIVATE whichrank_settings nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  target_link_options(${name}_module PRIVATE LINKER:--no-undefined)
  set_target_properties(${name}_module PROPERTIES PREFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/whichrank)
  if(component)
    install(TARGETS ${name}_module DESTINATION lib/whichrank COMPONENT ${component})
  endif()
endfunction()

# One line for each thing that this build lacks. scripts/package and scripts/image refuse unless it is empty.
set(missing_modules ${PROJECT_BINARY_DIR}/missing-modules.txt)
file(WRITE ${missing_modules} "")

function(leave_out tool part)
  file(APPEND ${missing_modules} "${part}: no ${tool} was found\n")
  message(NOTICE "No ${tool} was found, so this build leaves out ${part}.")
endfunction()

if(WHICHRANK_NVCC AND WHICHRANK_CUDA_INCLUDE)
  whichrank_nvcc(${CMAKE_CURRENT_BINARY_DIR}/probes.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu --fatbin)
  gpu_module(cuda Unspecified ${CMAKE_CURRENT_BINARY_DIR}/probes.fatbin cuda.cpp)
  add_dependencies(gpu_modules cuda_module)
  add_library(cuda_headers INTERFACE)
  target_include_directories(cuda_headers SYSTEM INTERFACE ${WHICHRANK_CUDA_INCLUDE})
  target_compile_definitions(cuda_headers INTERFACE ${WHICHRANK_NVCC_FLAG})
  target_link_libraries(cuda_module PRIVATE cuda_headers)
  if(NOT sm_70 IN_LIST WHICHRANK_NVCC_CODES)
    file(APPEND ${missing_modules} "code for V100 and driver 535: ${WHICHRANK_NVCC} is newer than CUDA 12\n")
  endif()
  if(NOT sm_103 IN_LIST WHICHRANK_NVCC_CODES)
    file(APPEND ${missing_modules} "code for every Blackwell GPU: ${WHICHRANK_NVCC} is older than CUDA 12.9\n")
  endif()
  if(WHICHRANK_NVML_HEADER)
    target_sources(cuda_module PRIVATE nvml.cpp)
  else()
    target_compile_definitions(cuda_module PRIVATE WHICHRANK_WITHOUT_NVML)
    leave_out(nvml.h "NVML, which reads the health of NVIDIA's GPUs")
  endif()
else()
  leave_out(nvcc "the CUDA module, which probes NVIDIA's GPUs")
endif()

if(WHICHRANK_HIPCC AND WHICHRANK_HIP_LIBRARY AND WHICHRANK_HIP_INCLUDE)
  whichrank_hip_image(${CMAKE_CURRENT_BINARY_DIR}/probes.hsaco ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
  gpu_module(hip rocm ${CMAKE_CURRENT_BINARY_DIR}/probes.hsaco hip.cpp)
  add_dependencies(gpu_modules hip_module)
  target_compile_definitions(hip_module PRIVATE __HIP_PLATFORM_AMD__)
  target_include_directories(hip_module SYSTEM PRIVATE ${WHICHRANK_HIP_INCLUDE})
  target_link_libraries(hip_module PRIVATE ${WHICHRANK_HIP_LIBRARY})
  set_target_properties(hip_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  leave_out(hipcc "the HIP module, which probes AMD's GPUs")
endif()

# scripts/image puts this one into the ROCm image as hip.so, with its runtime. The host's side may be compiled with
# ROCm 5's headers, because ROCm 6 keeps those calls as they were.
if(WHICHRANK_ROCM6 AND WHICHRANK_HIP_INCLUDE)
  whichrank_rocm6_image(${CMAKE_CURRENT_BINARY_DIR}/probes-rocm6.hsaco ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
  gpu_module(rocm6 "" ${CMAKE_CURRENT_BINARY_DIR}/probes-rocm6.hsaco hip.cpp)
  target_compile_definitions(rocm6_module PRIVATE __HIP_PLATFORM_AMD__)
  target_include_directories(rocm6_module SYSTEM PRIVATE ${WHICHRANK_HIP_INCLUDE})
  target_link_libraries(rocm6_module PRIVATE ${WHICHRANK_ROCM6}/lib/libamdhip64.so)
  set_target_properties(rocm6_module PROPERTIES SKIP_BUILD_RPATH ON)
  add_dependencies(programs rocm6_module)
endif()

# The tests compile kernels and stand-ins for the driver with the same toolkit.
foreach(name NVCC NVCC_CODES NVCC_FLAG NVML_HEADER KERNEL_SOURCES)
  set(WHICHRANK_${name} ${WHICHRANK_${name}} PARENT_SCOPE)
endforeach()
