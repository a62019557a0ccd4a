whichrank_library(protocol model)
