whichrank_library(lifecycle jobs rules)
