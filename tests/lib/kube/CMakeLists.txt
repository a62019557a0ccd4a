whichrank_test(kube_test kube operator)
add_dependencies(kube_test whichrank-preflight)
