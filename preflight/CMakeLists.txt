whichrank_library(preflight probes protocol jobs kube CLI11::CLI11)
whichrank_program(whichrank-preflight preflight)
add_dependencies(whichrank-preflight gpu_modules)
