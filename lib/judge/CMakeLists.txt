whichrank_library(judge diagnosis fabric jobs stall)
