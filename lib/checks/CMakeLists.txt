whichrank_library(checks model)
