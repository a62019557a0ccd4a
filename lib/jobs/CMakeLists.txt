whichrank_library(jobs model)
