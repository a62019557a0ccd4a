whichrank_library(fabric base)
