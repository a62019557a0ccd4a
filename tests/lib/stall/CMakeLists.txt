whichrank_test(stall_test judge host)
