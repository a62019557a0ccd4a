whichrank_script_test(dumps gpu hangs.py)
whichrank_script_test(timeout gpu timeout.sh)
