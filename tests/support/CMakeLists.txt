whichrank_library(test_support host yaml-cpp)
# Only one file knows these paths, so that the compiler's cache serves the others in any checkout.
set_source_files_properties(paths.cpp PROPERTIES COMPILE_DEFINITIONS
  "WHICHRANK_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";WHICHRANK_BINARY_DIR=\"${PROJECT_BINARY_DIR}\"")
