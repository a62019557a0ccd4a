whichrank_test(cli_test cli)
add_dependencies(cli_test whichrank whichrank-sidecar whichrank-preflight nccl-profiler-whichrank)
