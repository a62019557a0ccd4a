whichrank_test(preflight_test preflight fake_host)
add_dependencies(preflight_test whichrank-preflight)

# fake_library(FILE SOURCE): found through LD_LIBRARY_PATH in place of the driver's.
function(fake_library file source)
  add_library(fake_${file} MODULE fake_driver/${source})
  target_link_libraries(fake_${file} PRIVATE whichrank_settings cuda_headers)
  set_target_properties(fake_${file} PROPERTIES OUTPUT_NAME ${file} SUFFIX .so.1
    LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_driver)
  add_dependencies(preflight_test fake_${file})
endfunction()

if(TARGET cuda_module AND WHICHRANK_NVML_HEADER)
  fake_library(cuda cuda.cpp)
  fake_library(nvidia-ml nvml.cpp)
endif()
