foreach(name values monitoring)
  whichrank_script_test(chart-${name} unit ${name}.sh)
endforeach()
