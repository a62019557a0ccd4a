whichrank_library(agent checks host jobs kube CLI11::CLI11)
whichrank_program(whichrank-agent agent)
