whichrank_script_test(preflight vm preflight)
