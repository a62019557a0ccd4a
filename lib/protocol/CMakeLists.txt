whichrank_library(protocol model fabric)
