cmake_minimum_required(VERSION 3.25)
project(whichrank VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Names the rank and the cause behind a failed GPU training job")

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(WHICHRANK_WERROR "Treat warnings as errors" OFF)
option(WHICHRANK_UNITY "Compile each library ten files at a time" ON)
set(WHICHRANK_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Dependencies.cmake)
include(cmake/Targets.cmake)

foreach(library base model fabric protocol http kube host checks probes rules evidence waits stall diagnosis monitor
    jobs judge recording)
  add_subdirectory(lib/${library})
endforeach()
foreach(folder kernels profiler preflight sidecar agent operator fabric cli relay inspect)
  add_subdirectory(${folder})
endforeach()

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
include(cmake/PySpy.cmake)
include(cmake/Packaging.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
