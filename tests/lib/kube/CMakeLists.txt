whichrank_test(kube_test kube operator)
