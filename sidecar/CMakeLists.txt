whichrank_library(sidecar diagnosis judge protocol monitor jobs kube CLI11::CLI11)
whichrank_program(whichrank-sidecar sidecar)
