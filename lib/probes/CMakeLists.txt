whichrank_library(probes checks host PkgConfig::ibverbs Threads::Threads ${CMAKE_DL_LIBS})
