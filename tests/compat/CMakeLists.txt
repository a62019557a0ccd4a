foreach(subject flags verdicts rules preflight bundle diagnosis metrics names chart)
  whichrank_script_test(compat-${subject} unit compat.py ${subject})
endforeach()
