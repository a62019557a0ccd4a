if(TARGET cuda_module)
  set(here ${CMAKE_CURRENT_BINARY_DIR})
  whichrank_nvcc(${here}/faulty.fatbin ${CMAKE_CURRENT_SOURCE_DIR}/faulty.cu --fatbin)
  whichrank_nvcc(${here}/neighbour ${CMAKE_CURRENT_SOURCE_DIR}/neighbour.cu)

  add_library(fault_shim MODULE fault_shim.cpp)
  target_link_libraries(fault_shim PRIVATE whichrank_settings cuda_headers ${CMAKE_DL_LIBS})
  set_target_properties(fault_shim PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1)

  add_custom_target(gpu_test_tools ALL DEPENDS ${here}/faulty.fatbin ${here}/neighbour fault_shim)
endif()

whichrank_script_test(preflight-faults gpu test.py Faults)
whichrank_script_test(preflight-healthy gpu test.py Healthy)
set_tests_properties(gpu.preflight-faults gpu.preflight-healthy PROPERTIES RESOURCE_LOCK gpu)
