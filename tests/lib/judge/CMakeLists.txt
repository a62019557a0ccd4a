whichrank_test(judge_test judge)
