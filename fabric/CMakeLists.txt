whichrank_library(fabric_program probes jobs kube CLI11::CLI11)
whichrank_program(whichrank-fabric fabric_program)
