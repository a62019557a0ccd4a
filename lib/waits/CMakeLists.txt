whichrank_library(waits model)
