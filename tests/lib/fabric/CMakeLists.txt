whichrank_test(fabric_test fabric)
