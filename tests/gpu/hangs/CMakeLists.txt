whichrank_script_test(hangs gpu test.py)
whichrank_script_test(plugin gpu test.py "plugin-.*")
set_tests_properties(gpu.hangs gpu.plugin PROPERTIES RUN_SERIAL TRUE)
