add_subdirectory(simulation)
whichrank_test(diagnosis_test simulation stall)
