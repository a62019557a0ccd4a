whichrank_library(host model ZLIB::ZLIB)
target_link_libraries(host PRIVATE PkgConfig::acl)
# By themselves, so that only the programs that use them load their libraries.
set_source_files_properties(node/capture.cpp logs/pipe_folder.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
