foreach(name values monitoring metric-names)
  whichrank_script_test(chart-${name} unit ${name}.sh)
endforeach()
