whichrank_test(base_test base)
