whichrank_library(jobs model protocol)
