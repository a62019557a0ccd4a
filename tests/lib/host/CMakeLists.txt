add_library(fake_host STATIC fake_host/fake_host.cpp)
target_link_libraries(fake_host PUBLIC test_support)

whichrank_test(host_test host fake_host)
target_compile_definitions(host_test PRIVATE INSPECTOR="$<TARGET_FILE:whichrank-inspect>")
add_dependencies(host_test whichrank-inspect)
