whichrank_test(agent_test agent)
