whichrank_library(diagnosis evidence stall)
