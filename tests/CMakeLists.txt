find_package(GTest REQUIRED)
include(GoogleTest)
whichrank_profile(test -O0 <gmock/gmock.h>) # -O0 takes a third of the time to compile
target_link_libraries(test_profile PRIVATE GTest::gmock)

# Each folder with a CMakeLists.txt is a suite. Support comes first, because the others link it.
add_subdirectory(support)
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt lib/*/CMakeLists.txt bench/*/CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "/support/CMakeLists.txt$")
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
