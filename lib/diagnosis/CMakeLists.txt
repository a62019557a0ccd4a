whichrank_library(diagnosis evidence)
