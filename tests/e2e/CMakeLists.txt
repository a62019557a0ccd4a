# Emulated nodes need the whole machine, so one of these runs at a time. The order spares upgrades of the chart.
set(previous "")
macro(e2e_step name script)
  whichrank_script_test(${name} e2e ${script} ${ARGN})
  set_tests_properties(e2e.${name} PROPERTIES RUN_SERIAL ON TIMEOUT 2400 DEPENDS "${previous}")
  set(previous e2e.${name})
endmacro()
macro(e2e_folder name)
  e2e_step(${name} run tests/e2e/${name} --verbose --durations=5 ${ARGN})
endmacro()

# The tests of three folders mostly wait, and disturb no other, so several run side by side.
e2e_folder(control_plane --numprocesses=4)
e2e_step(up cluster up)
e2e_folder(standalone --numprocesses=4)
e2e_folder(install --capture=tee-sys)
e2e_folder(jobs --numprocesses=6)
e2e_folder(nodes)
e2e_folder(three_nodes)
e2e_step(down cluster down)

set_tests_properties(e2e.up PROPERTIES FIXTURES_SETUP cluster)
set_tests_properties(e2e.standalone e2e.install e2e.jobs e2e.nodes e2e.three_nodes
                     PROPERTIES FIXTURES_REQUIRED cluster)
set_tests_properties(e2e.down PROPERTIES FIXTURES_CLEANUP cluster)
