whichrank_library(stall waits)
