add_executable(read_stacks read_stacks.cpp)
target_link_libraries(read_stacks PRIVATE host)
whichrank_use_profile(read_stacks small)
target_compile_definitions(read_stacks PRIVATE
  PY_SPY="${PROJECT_BINARY_DIR}/lib/whichrank/py-spy" INSPECTOR="$<TARGET_FILE:whichrank-inspect>")
set_target_properties(read_stacks PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_dependencies(read_stacks whichrank-inspect)

whichrank_script_test(torch unit run test_jobs.py)
whichrank_script_test(torch_threads unit run test_threads.py)
set_tests_properties(unit.torch unit.torch_threads PROPERTIES PROCESSORS 2)
