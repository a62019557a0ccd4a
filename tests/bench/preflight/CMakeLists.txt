if(TARGET cuda_module)
  whichrank_nvcc(${CMAKE_CURRENT_BINARY_DIR}/floor ${CMAKE_CURRENT_SOURCE_DIR}/floor.cu)
  add_custom_target(preflight_floor ALL DEPENDS ${CMAKE_CURRENT_BINARY_DIR}/floor)
endif()
