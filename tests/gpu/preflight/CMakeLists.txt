if(TARGET cuda_module)
  set(here ${CMAKE_CURRENT_BINARY_DIR})
  whichrank_nvcc(${here}/faulty.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/faulty.cu --fatbin)
  whichrank_nvcc(${here}/neighbour ${CMAKE_CURRENT_SOURCE_DIR}/neighbour.cu)
  whichrank_nvcc(${here}/newcomer ${CMAKE_CURRENT_SOURCE_DIR}/newcomer.cu)

  # The driver compiles an older generation's PTX for the GPU at hand, so its instructions can be tested on any later one.
  foreach(sm 70 75 80 89)
    if(sm_${sm} IN_LIST WHICHRANK_NVCC_CODES)
      add_custom_command(OUTPUT ${here}/faulty-${sm}.ptx VERBATIM DEPENDS faulty.cu ${WHICHRANK_KERNEL_SOURCES}
        COMMAND ${WHICHRANK_NVCC} --ptx -arch=compute_${sm} -std=c++17 -Wno-deprecated-gpu-targets ${WHICHRANK_NVCC_FLAG}
          -I${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR}/faulty.cu -o ${here}/faulty-${sm}.ptx)
      list(APPEND older_kernels ${here}/faulty-${sm}.ptx)
    endif()
  endforeach()

  add_library(fault_shim MODULE fault_shim.cpp)
  target_link_libraries(fault_shim PRIVATE whichrank_settings cuda_headers ${CMAKE_DL_LIBS})
  set_target_properties(fault_shim PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

  add_custom_target(gpu_test_tools ALL DEPENDS ${here}/faulty.fatbin ${here}/neighbour ${here}/newcomer ${older_kernels}
    fault_shim)
endif()

whichrank_script_test(preflight-faults gpu test.py Faults)
whichrank_script_test(preflight-healthy gpu test.py Healthy)
set_tests_properties(gpu.preflight-faults gpu.preflight-healthy PROPERTIES RESOURCE_LOCK gpu)
