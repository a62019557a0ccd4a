whichrank_library(sidecar diagnosis lifecycle protocol monitor jobs kube CLI11::CLI11)
whichrank_program(whichrank-sidecar sidecar)
