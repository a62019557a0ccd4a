whichrank_test(sidecar_test sidecar)
add_dependencies(sidecar_test whichrank-sidecar)
