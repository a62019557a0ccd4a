whichrank_library(checks fabric model)
