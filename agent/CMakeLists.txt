whichrank_library(agent probes monitor jobs kube CLI11::CLI11)
whichrank_program(whichrank-agent agent)
