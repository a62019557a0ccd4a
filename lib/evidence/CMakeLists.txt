whichrank_library(evidence model rules ZLIB::ZLIB)
