whichrank_script_test(hangs gpu hangs.py)
whichrank_script_test(timeout gpu timeout.sh)
