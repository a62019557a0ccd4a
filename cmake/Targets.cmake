# Settings that every target shares, and one function for each kind of target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

find_program(WHICHRANK_CCACHE ccache)
if(WHICHRANK_CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR}
    CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${WHICHRANK_CCACHE})
endif()

add_library(whichrank_settings INTERFACE)
target_include_directories(whichrank_settings INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_definitions(whichrank_settings INTERFACE WHICHRANK_VERSION="${PROJECT_VERSION}")
target_compile_options(whichrank_settings INTERFACE
  -Wall -Wextra -Wshadow -Wno-missing-field-initializers -fstack-protector-strong -ffunction-sections -fdata-sections
  -fPIC -pthread # for every target, so that all can share a precompiled header
  $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict> # GCC 12 misreads std::string's operator+ (GCC bug 105329)
  $<$<BOOL:${WHICHRANK_WERROR}>:-Werror>)
target_link_options(whichrank_settings INTERFACE LINKER:--gc-sections,--as-needed,-z,relro,-z,now)
if(WHICHRANK_SANITIZE)
  target_compile_options(whichrank_settings INTERFACE -fsanitize=${WHICHRANK_SANITIZE} -fno-sanitize-recover=all)
  target_link_options(whichrank_settings INTERFACE -fsanitize=${WHICHRANK_SANITIZE})
endif()

# whichrank_profile(NAME OPTION HEADER...): an optimisation level, with the headers that are precompiled for it.
# Parsing the standard library and nlohmann-json again for each file would be half of the build.
function(whichrank_profile name option)
  add_library(${name}_profile OBJECT EXCLUDE_FROM_ALL ${PROJECT_SOURCE_DIR}/cmake/profile.cpp)
  target_link_libraries(${name}_profile PRIVATE whichrank_settings fmt::fmt nlohmann_json::nlohmann_json)
  target_compile_options(${name}_profile PRIVATE ${option})
  target_precompile_headers(${name}_profile PRIVATE ${PROJECT_SOURCE_DIR}/cmake/precompiled.h ${ARGN})
endfunction()

function(whichrank_use_profile target profile)
  target_compile_options(${target} PRIVATE $<TARGET_PROPERTY:${profile}_profile,COMPILE_OPTIONS>)
  target_precompile_headers(${target} REUSE_FROM ${profile}_profile)
endfunction()

# Most code waits for a network or a device, and is built for size, which also takes a third less time to compile.
whichrank_profile(small $<$<CONFIG:Release>:-Os>)
whichrank_profile(fast "")
set(WHICHRANK_FAST_LIBRARIES base rules evidence diagnosis waits stall fabric)

# whichrank_library(NAME DEPENDENCY...): every .cpp file in or below this folder, but main.cpp.
function(whichrank_library name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC whichrank_settings ${ARGN})
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${WHICHRANK_UNITY} UNITY_BUILD_BATCH_SIZE 10)
  # In a unity build, GCC takes each source for a header, and warns of its classes that use an unnamed namespace.
  target_compile_options(${name} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  if(name IN_LIST WHICHRANK_FAST_LIBRARIES)
    whichrank_use_profile(${name} fast)
  else()
    whichrank_use_profile(${name} small)
  endif()
endfunction()

# All that is installed, without the tests.
add_custom_target(programs)
add_dependencies(programs gpu_modules)

# whichrank_program(NAME DEPENDENCY...): this folder's main.cpp, as bin/NAME.
function(whichrank_program name)
  add_executable(${name} main.cpp)
  target_link_libraries(${name} PRIVATE whichrank_settings ${ARGN})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
  whichrank_use_profile(${name} small)
  install(TARGETS ${name})
  add_dependencies(programs ${name})
endfunction()

# whichrank_test(NAME DEPENDENCY...): the .cpp files of this folder, as one GoogleTest program.
function(whichrank_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  target_link_libraries(${name} PRIVATE test_support GTest::gmock_main ${ARGN})
  whichrank_use_profile(${name} test)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES LABELS unit TIMEOUT 300)
endfunction()

# whichrank_script_test(NAME LABEL SCRIPT [ARG...]): a test that exits 77 to skip. BIN names the built programs.
function(whichrank_script_test name label script)
  add_test(NAME ${label}.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script} ${ARGN}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${label}.${name} PROPERTIES
    LABELS ${label} SKIP_RETURN_CODE 77 TIMEOUT 900 ENVIRONMENT BIN=${PROJECT_BINARY_DIR}/bin)
endfunction()
