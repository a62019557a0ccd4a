whichrank_library(preflight checks host jobs kube CLI11::CLI11 yaml-cpp PkgConfig::ibverbs Threads::Threads ${CMAKE_DL_LIBS})
whichrank_program(whichrank-preflight preflight)
add_dependencies(whichrank-preflight gpu_modules)
