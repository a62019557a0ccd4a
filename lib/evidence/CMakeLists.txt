whichrank_library(evidence model rules ZLIB::ZLIB)
target_link_libraries(evidence PRIVATE utf8cpp)
