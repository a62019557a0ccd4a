whichrank_test(kernels_test probes)
add_dependencies(kernels_test gpu_modules)
whichrank_script_test(toolkits unit toolkits.sh)
