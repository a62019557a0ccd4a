whichrank_test(checks_test checks host fake_host)
