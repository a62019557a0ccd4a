whichrank_test(stall_test stall host)
