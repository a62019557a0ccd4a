whichrank_script_test(run-differential unit differential.py)
set_tests_properties(unit.run-differential PROPERTIES PROCESSORS 2)
whichrank_script_test(run-broken-machine unit broken-machine.sh)
whichrank_script_test(run-replays unit replays.py)
