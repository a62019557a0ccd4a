cmake_minimum_required(VERSION 3.25)
project(whichrank VERSION 0.1.0 LANGUAGES C CXX
  DESCRIPTION "Names the rank and the cause behind a failed GPU training job")

option(BUILD_TESTING "Build the tests and benchmarks" ON)
option(WHICHRANK_WERROR "Treat warnings as errors" OFF)
set(WHICHRANK_SANITIZE "" CACHE STRING "Value for -fsanitize, such as address,undefined")

include(GNUInstallDirs)
include(cmake/Targets.cmake)
include(cmake/Dependencies.cmake)

foreach(folder lib/model lib/host lib/checks lib/diagnosis lib/jobs lib/kube kernels preflight sidecar agent operator cli)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
include(cmake/Packaging.cmake)

if(BUILD_TESTING)
  enable_testing()
  add_subdirectory(tests)
endif()
