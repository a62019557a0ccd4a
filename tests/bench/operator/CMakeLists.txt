add_executable(operator_bench main.cpp failure.cpp webhook.cpp)
target_link_libraries(operator_bench PRIVATE diagnosis stall jobs kube test_support)
target_compile_options(operator_bench PRIVATE -O1)
