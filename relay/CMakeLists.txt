# All that stands between a job and a pipe under `whichrank run`. It needs only libc.
add_executable(output-relay main.cpp)
target_link_libraries(output-relay PRIVATE whichrank_settings)
set_target_properties(output-relay PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/whichrank)
install(TARGETS output-relay DESTINATION lib/whichrank)
add_dependencies(whichrank output-relay)
