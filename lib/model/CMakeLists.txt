whichrank_library(model base)
