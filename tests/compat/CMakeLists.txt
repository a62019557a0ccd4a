foreach(subject flags verdicts rules preflight bundle diagnosis nodes fabric wrapper metrics names chart)
  whichrank_script_test(compat-${subject} unit compat.py ${subject})
endforeach()
