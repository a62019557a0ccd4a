whichrank_library(sidecar diagnosis stall host jobs kube CLI11::CLI11)
whichrank_program(whichrank-sidecar sidecar)
