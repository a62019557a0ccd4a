# One kernel source, built into a CUDA and a HIP module that the preflight loads from ../lib/whichrank.

include(toolkits.cmake)
add_custom_target(gpu_modules)

# gpu_module(NAME COMPONENT IMAGE SOURCE...)
function(gpu_module name component image)
  configure_file(image.cpp ${name}_image.cpp COPYONLY)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp PROPERTIES
    OBJECT_DEPENDS ${image} COMPILE_DEFINITIONS WHICHRANK_IMAGE="${image}")
  add_library(${name}_module MODULE ${ARGN} ${CMAKE_CURRENT_BINARY_DIR}/${name}_image.cpp)
  target_link_libraries(${name}_module PRIVATE whichrank_settings nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  target_link_options(${name}_module PRIVATE LINKER:--no-undefined)
  set_target_properties(${name}_module PROPERTIES PREFIX "" OUTPUT_NAME ${name} CXX_VISIBILITY_PRESET hidden
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/whichrank)
  install(TARGETS ${name}_module DESTINATION lib/whichrank COMPONENT ${component})
  add_dependencies(gpu_modules ${name}_module)
endfunction()

function(leave_out module tool)
  if(WHICHRANK_WERROR)
    message(FATAL_ERROR "No ${tool} was found, and this preset must compile the ${module} module: scripts/install-dependencies gpu")
  endif()
  message(NOTICE "No ${tool} was found: this build leaves out the ${module} module, and cannot probe those GPUs.")
endfunction()

if(WHICHRANK_NVCC AND WHICHRANK_CUDA_INCLUDE)
  whichrank_nvcc(${CMAKE_CURRENT_BINARY_DIR}/probes.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu --fatbin)
  gpu_module(cuda Unspecified ${CMAKE_CURRENT_BINARY_DIR}/probes.fatbin cuda.cpp nvml.cpp)
  target_include_directories(cuda_module SYSTEM PRIVATE ${WHICHRANK_CUDA_INCLUDE})
else()
  leave_out(CUDA "CUDA toolkit")
endif()

if(WHICHRANK_HIPCC AND WHICHRANK_HIP_LIBRARY AND WHICHRANK_HIP_INCLUDE)
  whichrank_hip_image(${CMAKE_CURRENT_BINARY_DIR}/probes.hsaco ${CMAKE_CURRENT_SOURCE_DIR}/probes.cu)
  gpu_module(hip rocm ${CMAKE_CURRENT_BINARY_DIR}/probes.hsaco hip.cpp)
  target_compile_definitions(hip_module PRIVATE __HIP_PLATFORM_AMD__)
  target_include_directories(hip_module SYSTEM PRIVATE ${WHICHRANK_HIP_INCLUDE})
  target_link_libraries(hip_module PRIVATE ${WHICHRANK_HIP_LIBRARY})
  set_target_properties(hip_module PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
else()
  leave_out(HIP hipcc)
endif()
