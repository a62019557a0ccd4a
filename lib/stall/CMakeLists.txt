whichrank_library(stall model)
