# These share one cluster, in this order; the last removes the chart. Emulated nodes need the whole machine.
set(previous "")
foreach(name up standalone outages install verdicts stalls ranks lifecycle tenants policy harmless fabric repair upkeep
             resilience down)
  whichrank_script_test(${name} e2e ${name}.sh)
  set_tests_properties(e2e.${name} PROPERTIES RUN_SERIAL ON TIMEOUT 1500 DEPENDS "${previous}")
  set(previous e2e.${name})
endforeach()
set_tests_properties(e2e.up PROPERTIES FIXTURES_SETUP cluster)
set_tests_properties(e2e.down PROPERTIES FIXTURES_CLEANUP cluster)
set_tests_properties(e2e.standalone e2e.outages PROPERTIES FIXTURES_REQUIRED cluster)
set_tests_properties(e2e.install PROPERTIES FIXTURES_REQUIRED cluster FIXTURES_SETUP chart)
set_tests_properties(e2e.verdicts e2e.stalls e2e.ranks e2e.lifecycle e2e.tenants e2e.policy e2e.harmless e2e.fabric
  e2e.repair e2e.upkeep e2e.resilience PROPERTIES FIXTURES_REQUIRED "cluster;chart")

# Each of these has a control plane of its own, and no node.
foreach(name admission leaders)
  whichrank_script_test(${name} e2e ${name}.sh)
  set_tests_properties(e2e.${name} PROPERTIES RUN_SERIAL ON)
endforeach()
