whichrank_library(host model ZLIB::ZLIB)
