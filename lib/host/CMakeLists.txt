whichrank_library(host model ZLIB::ZLIB)
target_link_libraries(host PRIVATE PkgConfig::acl)
