whichrank_script_test(ranks gpu test.py)
