find_package(GTest REQUIRED)
include(GoogleTest)

# Each folder with a CMakeLists.txt is a suite. Support comes first, because the others link it.
add_subdirectory(support)
file(GLOB suites CONFIGURE_DEPENDS */CMakeLists.txt lib/*/CMakeLists.txt bench/*/CMakeLists.txt)
list(FILTER suites EXCLUDE REGEX "/support/CMakeLists.txt$")
foreach(suite ${suites})
  cmake_path(GET suite PARENT_PATH folder)
  add_subdirectory(${folder})
endforeach()
