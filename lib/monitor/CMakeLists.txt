whichrank_library(monitor host stall Threads::Threads)
