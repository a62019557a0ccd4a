whichrank_library(recording judge ZLIB::ZLIB PkgConfig::archive_codecs)
