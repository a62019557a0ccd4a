whichrank_script_test(torch unit run)
set_tests_properties(unit.torch PROPERTIES PROCESSORS 2)
